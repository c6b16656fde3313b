# The API and the workers refuse to start, and so are started again, until this has run.
apiVersion: batch/v1
kind: Job
metadata:
  name: moot-migrate
spec:
  ttlSecondsAfterFinished: 600 # a Job cannot be changed, so it makes way for the next version's
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: migrate
          image: moot
          args: [migrate]
          envFrom:
            - secretRef: { name: moot-servers }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
