# Cluster mode: the members share the work and keep their state in Kafka, so they need no volume.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mccmon
spec:
  replicas: 3
  # A member whose settings differ from those of the running ones is refused, so all are replaced at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: mccmon}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mccmon}
    spec:
      automountServiceAccountToken: false
      # Their variables would start with MCCMON_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10622
        runAsGroup: 10622
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: mccmon}
      containers:
        - name: mccmon
          image: registry.example.com/mccmon:0.1.0
          args: [run, --cluster, mccmon, --config, /etc/mccmon/mccmon.yaml]
          ports:
            - {name: http, containerPort: 10622}
          startupProbe:
            httpGet: {path: /-/alive, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/alive, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          resources:
            # Keep memory above mccmon_memory_bound_bytes, which is 2.21GiB for one task by default.
            requests: {cpu: 250m, memory: 2560Mi}
            limits: {memory: 2560Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/mccmon, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: mccmon}}
        - {name: tmp, emptyDir: {}}
