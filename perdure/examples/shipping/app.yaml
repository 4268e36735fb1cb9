# The tool's code is in TypeScript. In worker/, with Node 22.18 or later, run `npm install` and then `npm start`.
name: shipping
description: Quotes the price of sending parcels.

services:
  acme.shipping.rates: {temporal: shipping-rates, description: The TypeScript worker in worker/.}

tools:
  quote_shipment:
    service: acme.shipping.rates
    remote_name: quoteShipment
    description: Quote the price of sending parcels to one address.
    effect: read
    input:
      type: object
      required: [shipTo, parcels]
      properties:
        shipTo:
          type: object
          description: The address.
          required: [countryCode]
          properties: {countryCode: {type: string}, postalCode: {type: string}}
        parcels:
          type: array
          description: Each with its weight.
          minItems: 1
          items: {type: object, required: [weightGrams], properties: {weightGrams: {type: integer, minimum: 1}}}
    output:
      type: object
      required: [quotedFor, totalCents, lines]
      properties:
        quotedFor: {type: [string, "null"]}
        totalCents: {type: integer}
        lines: {type: array, items: {type: object, properties: {weightGrams: {type: integer}, priceCents: {type: integer}}}}

roles:
  clerk:
    instructions: You quote shipping prices, in dollars, with the tool alone.
    tools: [quote_shipment]

flows:
  # perdure run quote '{"shipTo": {"countryCode": "DE"}, "parcels": [{"weightGrams": 1200}]}'
  quote:
    public: true
    nodes:
      price: {tool: quote_shipment, with: "{{ input }}"}
    edges: [{from: input, to: price}]
    output: "{{ price }}"
