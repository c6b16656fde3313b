apiVersion: apps/v1
kind: Deployment
metadata:
  name: moot-api
spec:
  replicas: 2
  selector:
    matchLabels: { app: moot-api }
  template:
    metadata:
      labels: { app: moot-api }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: api
          image: moot
          args: [serve, --host=0.0.0.0]
          ports:
            - { name: http, containerPort: 8700 }
          envFrom:
            - secretRef: { name: moot-servers }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe: # not /healthz, since a restart mends no outage of Postgres or Redis
            httpGet: { path: /openapi.json, port: http }
            periodSeconds: 20
            timeoutSeconds: 10
            initialDelaySeconds: 20
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] } # until the Service has stopped sending requests here
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} } # where archives are unpacked
---
apiVersion: v1
kind: Service
metadata:
  name: moot-api
spec:
  selector: { app: moot-api }
  ports:
    - { name: http, port: 8700, targetPort: http }
