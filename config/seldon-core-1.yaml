# Seldon Core 1's request logger. Responses and feedback share one topic.
kafka:
  bootstrap_servers: localhost:9092
tasks:
  fraud:
    sources:
      # Feedback joins only if it was sent with the Seldon-Puid header of its request.
      - topic: seldon
        preset: seldon-core-1
        # Each node of the graph logs under the same id. Keep the classifier.
        where:
          $header.modelid: [clf, null]
        # The class at each position of a vector such as [0.2, 0.8].
        vector_classes: [ok, fraud]
