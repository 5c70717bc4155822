# SageMaker data capture and ground truth, copied from S3 (aws s3 sync) or mounted.
# Capture 100% of requests if you can. At the SDK's default of 20%, most outcomes wait for nothing.
tasks:
  churn:
    sources:
      - file: capture/churn/AllTraffic/**/*.jsonl
        name: capture
        preset: sagemaker-capture
        # The endpoint and variant are only in the path, so each has a source and a constant name.
        fields: {model: =churn-all-traffic}
        # This endpoint returns a score such as 0.83. Leave this out if yours returns a class.
        score_threshold: 0.5

      - file: ground-truth/**/*.jsonl
        name: ground-truth
        preset: sagemaker-ground-truth
