swagger: "2.0"
definitions:
  example.pottery.v1.Studio:
    type: object
    required: [metadata, spec, status]
    x-kubernetes-group-version-kind: [{group: pottery.example, version: v1, kind: Studio}]
    properties:
      apiVersion: {type: string}
      kind: {type: string}
      metadata: {$ref: "#/definitions/io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta", default: {}}
      spec: {$ref: "#/definitions/example.pottery.v1.StudioSpec", default: {}}
      status:
        type: object
        properties:
          openedAt: {$ref: "#/definitions/io.k8s.apimachinery.pkg.apis.meta.v1.Time"}
  example.pottery.v1.StudioSpec:
    type: object
    required: [door]
    x-kubernetes-group-version-kind: [{group: pottery.example, version: v1, kind: StudioSpec}]
    properties:
      door: {$ref: "#/definitions/io.k8s.apimachinery.pkg.util.intstr.IntOrString"}
      kilns: {$ref: "#/definitions/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"}
      website: {$ref: "#/definitions/io.k8s.api.core.v1.PodTemplateSpec"}
      notes: {$ref: "#/definitions/io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSON"}
