apiVersion: apps/v1
kind: Deployment
metadata:
  name: tender
  labels:
    app.kubernetes.io/name: tender
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  # Time for a load balancer to take up the new pod before an old one stops.
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: tender
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tender
    spec:
      # Tender talks to kcp, and needs no right in the cluster that it runs in.
      automountServiceAccountToken: false
      enableServiceLinks: false
      # --shutdown-delay, or up to 25 s for Leases on a slow kcp; then up to 12 s for calls in flight and 10 s for the firehose's cursor.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tender
      containers:
        - name: tender
          image: tender
          args:
            - run
            - --kubeconfig=/etc/tender/kubeconfig
            - --listen=:8080
            - --ops-listen=:8081
            - --public-url=$(PUBLIC_URL)
            - --shutdown-delay=10s
            - --delivery-dir=/var/cache/tender
            - --delivery-disk=4Gi
            - --log-format=json
          env:
            # There is no default: the URL is written into signed records for good.
            - name: PUBLIC_URL
              valueFrom:
                configMapKeyRef:
                  name: tender
                  key: public-url
            - name: GOMEMLIMIT
              value: 800MiB
          ports:
            - name: market
              containerPort: 8080
            - name: ops
              containerPort: 8081
          readinessProbe:
            httpGet:
              path: /readyz
              port: ops
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: ops
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              # 1Gi for the controllers, and 512Mi for each of four rendering processes.
              memory: 3Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: kubeconfig
              mountPath: /etc/tender
              readOnly: true
            - name: checkouts
              mountPath: /var/cache/tender
      volumes:
        - name: kubeconfig
          secret:
            secretName: tender-kubeconfig
            defaultMode: 0440
        - name: checkouts
          emptyDir:
            # Above --delivery-disk, since a pod that passes this is evicted.
            sizeLimit: 5Gi
