# Avro, Protobuf or JSON Schema from a Confluent-style schema registry. Each message says which it is.
kafka:
  bootstrap_servers: localhost:9092
schema_registry:
  url: http://localhost:8081
  # username: mccmon, with the password in MCCMON_SCHEMA_REGISTRY__PASSWORD
tasks:
  fraud:
    sources:
      - topic: fraud.scores
        fields:
          id: txn.id
          model: $header.model | =fraud-v3
          prediction: result.is_fraud
          score: result.probability
          timestamp: scored_at

      # A plain proto3 `bool chargeback` is a label even when it is false.
      # Make it `optional` if it can be unknown.
      - topic: chargebacks
        fields:
          id: $key
          label: chargeback
