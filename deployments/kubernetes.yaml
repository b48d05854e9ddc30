# A worker and the listener, for Prefect Cloud or a server of your own. docs/deploy.md has the steps.
# Neither needs a volume. The worker clones the project for each run; the listener uses the copy in the image.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rowcall-worker
spec:
  replicas: 1                                   # More can share the work pool.
  selector:
    matchLabels: {app: rowcall-worker}
  template:
    metadata:
      labels: {app: rowcall-worker}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: worker
          image: registry.example.com/rowcall:1     # Built from deployments/Dockerfile.
          command: [prefect, worker, start, --pool, rowcall, --limit, "8", --with-healthcheck]
          envFrom:
            - secretRef: {name: rowcall}
          resources:
            requests: {cpu: "1", memory: 4Gi}
          livenessProbe:
            httpGet: {path: /health, port: 8080}
            initialDelaySeconds: 60
            periodSeconds: 30
            timeoutSeconds: 10
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rowcall-listener
spec:
  replicas: 1                                   # It catches up when it starts, so one is enough.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: rowcall-listener}
  template:
    metadata:
      labels: {app: rowcall-listener}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: listener
          image: registry.example.com/rowcall:1
          command: [rowcall, listen]
          envFrom:
            - secretRef: {name: rowcall}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
