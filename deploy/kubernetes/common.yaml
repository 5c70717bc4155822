# Apply this with either statefulset.yaml or deployment.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mccmon
data:
  mccmon.yaml: |
    log: {format: json}
    kafka: {bootstrap_servers: "kafka:9092"}
    tasks:
      default:
        sources: [{topic: predictions}, {topic: outcomes}]
        windows: [1h, 24h, 7d]
        alerts: [{name: low, below: 0.5}]
---
apiVersion: v1
kind: Service
metadata:
  name: mccmon
  labels: {app.kubernetes.io/name: mccmon}
spec:
  clusterIP: None
  # A pod is not ready until it has caught up, and its lag and firing alerts matter most just then.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: mccmon}
  ports:
    - {name: http, port: 10622, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mccmon
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: mccmon}
