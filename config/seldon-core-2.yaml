# Seldon Core 2's own output topics, in Protobuf or JSON.
kafka:
  bootstrap_servers: localhost:9092
tasks:
  fraud:
    sources:
      # Each topic counts as one model, under the topic's name.
      - topic_pattern: seldon\.prod\.model\.fraud.*\.outputs
        name: seldon
        preset: seldon-core-2

      # Seldon has no topic for outcomes. Send {"id": "r1", "label": 1}, where the id is the x-request-id.
      - topic: outcomes
