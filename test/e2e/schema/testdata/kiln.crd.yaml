apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kilns.pottery.example
spec:
  group: pottery.example
  names: {kind: Kiln, plural: kilns}
  scope: Cluster
  versions:
  - &v1
    name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [celsius]
            properties:
              celsius: {type: integer, maximum: 1400}
              fuel: {type: string, enum: [gas, wood], default: gas}
              shelves:
                type: array
                x-kubernetes-list-type: set
                items: {type: string}
            x-kubernetes-validations:
            - rule: self.fuel != 'wood' || self.celsius <= 1300
          status:
            type: object
            properties:
              firing: {type: boolean}
  - <<: *v1
    name: v1beta1
    storage: false
