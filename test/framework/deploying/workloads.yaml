# Stand-ins for two kinds that kcp lacks. Like the real ones, they have defaults, a merged list and a status subresource.
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: deployments.apps}
  spec:
    group: apps
    scope: Namespaced
    names: {plural: deployments, singular: deployment, kind: Deployment}
    versions:
      - name: v1
        served: true
        storage: true
        subresources: {status: {}}
        schema:
          openAPIV3Schema:
            type: object
            properties:
              status: &anything {type: object, x-kubernetes-preserve-unknown-fields: true}
              spec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  replicas: {type: integer, default: 1}
                  template: &template
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      spec:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          containers:
                            type: array
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys: [name]
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              required: [name]
                              properties:
                                name: {type: string}
                                imagePullPolicy: {type: string, default: IfNotPresent}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: jobs.batch}
  spec:
    group: batch
    scope: Namespaced
    names: {plural: jobs, singular: job, kind: Job}
    versions:
      - name: v1
        served: true
        storage: true
        subresources: {status: {}}
        schema:
          openAPIV3Schema:
            type: object
            properties:
              status: *anything
              spec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  template: *template
