# It has no Service. Reach it with: kubectl -n moot port-forward deployment/moot-flower 5555
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moot-flower
spec:
  replicas: 1
  selector:
    matchLabels: { app: moot-flower }
  template:
    metadata:
      labels: { app: moot-flower }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: flower
          image: moot
          args: [flower, --host=0.0.0.0]
          ports:
            - { name: http, containerPort: 5555 }
          env:
            - name: MOOT_REDIS_URL
              valueFrom:
                secretKeyRef: { name: moot-servers, key: MOOT_REDIS_URL }
            - name: MOOT_FLOWER_PASSWORD
              valueFrom:
                secretKeyRef: { name: moot-flower, key: MOOT_FLOWER_PASSWORD }
          readinessProbe:
            httpGet: { path: /healthcheck, port: http }
          livenessProbe:
            httpGet: { path: /healthcheck, port: http }
            timeoutSeconds: 10
            initialDelaySeconds: 20
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
