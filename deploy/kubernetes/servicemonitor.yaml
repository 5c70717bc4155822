# For the Prometheus Operator. Add the labels that your Prometheus's serviceMonitorSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: mccmon
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mccmon}
  endpoints:
    - port: http
      interval: 15s
      relabelings:
        # One job is one set of copies, so staging and production must not share its name.
        - action: replace
          sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_service_name]
          separator: /
          targetLabel: job
