# Postgres, Redis and three Secrets are yours to provide: see docs/operating.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: moot
resources: [migrate.yaml, api.yaml, worker.yaml, flower.yaml]
images:
  - name: moot
    newName: registry.example.com/moot # where you pushed the image of deploy/Dockerfile
    newTag: 0.3.0
