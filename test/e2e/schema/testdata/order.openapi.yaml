openapi: 3.0.3
components:
  schemas:
    Order:
      type: object
      properties:
        apiVersion: {type: string, enum: [pottery.example/v2]}
        kind: {type: string}
        metadata: {type: object}
        spec:
          allOf:
          - $ref: "#/components/schemas/Payment"
          - properties:
              wrapping: {type: string, enum: [paper, straw], nullable: true}
    Payment:
      type: object
      oneOf: [{required: [card]}, {required: [cash]}]
      properties:
        card: {type: string}
        cash: {type: number, minimum: 0, multipleOf: 0.01}
