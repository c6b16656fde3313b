apiVersion: v1
kind: ConfigMap
metadata:
  name: moot-config
data:
  config.toml: |
    [sandbox]
    backend = "bubblewrap"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moot-worker
spec:
  selector:
    matchLabels: { app: moot-worker }
  template:
    metadata:
      labels: { app: moot-worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 900 # it ends as soon as its calls in flight are committed
      # Bubblewrap makes user namespaces and mounts a /proc, which the default profiles forbid.
      # Kubernetes unmasks /proc only for a pod with a user namespace of its own.
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: Unconfined }
        appArmorProfile: { type: Unconfined }
      containers:
        - name: worker
          image: moot
          args: [worker, --probes=/tmp]
          envFrom:
            - secretRef: { name: moot-servers }
            - secretRef: { name: moot-providers } # no other part has the keys
          startupProbe:
            exec: { command: [test, -e, /tmp/alive] }
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            exec: { command: [sh, -c, "find /tmp/ready -newermt '-20 seconds' | grep -q ."] }
            timeoutSeconds: 5
          livenessProbe:
            exec: { command: [sh, -c, "find /tmp/alive -newermt '-60 seconds' | grep -q ."] }
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 8Gi } # sandboxes count too
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            procMount: Unmasked
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/moot }
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /var/lib/moot/config.toml, subPath: config.toml }
      volumes:
        - { name: home, emptyDir: {} } # only a cache of snapshots
        - { name: tmp, emptyDir: {} }
        - { name: config, configMap: { name: moot-config } }
---
# Its two metrics come from ../prometheus-adapter.yaml. Without them it keeps the fewest replicas.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: moot-worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: moot-worker }
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: External
      external:
        metric: { name: moot_queue_depth }
        target: { type: AverageValue, averageValue: "16" }
    - type: External # so that busy workers stay once they have emptied the queue; each has 256 slots
      external:
        metric: { name: moot_turns_running }
        target: { type: AverageValue, averageValue: "128" }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 600 }
