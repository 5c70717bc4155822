# KServe's inference logger, written to Kafka by a bridge such as Knative's KafkaSink.
kafka:
  bootstrap_servers: localhost:9092
tasks:
  fraud:
    sources:
      # Reads binary and structured CloudEvents, V1 and V2, and keeps the predictor's responses.
      - topic: inference-log
        preset: kserve
        # The first output is the prediction. To choose one by name:
        # fields: {prediction: "outputs[name=predict_proba].tensor()"}

      # {"id": "r1", "label": 1}, or for a request of three rows {"id": "r1", "label": [1, 0, 0]}.
      # The id is the Ce-Id header of the request.
      # Callers must set it, since KServe does not return the one that it makes up.
      - topic: outcomes
