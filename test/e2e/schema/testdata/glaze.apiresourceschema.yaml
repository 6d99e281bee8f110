apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  name: v1-4.glazes.pottery.example
spec:
  group: pottery.example
  names: {kind: Glaze, plural: glazes}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      type: object
      properties:
        spec:
          type: object
          additionalProperties: {type: number}
