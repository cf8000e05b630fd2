apiVersion: batch/v1
kind: CronJob
metadata:
  name: floorcast-retrain
spec:
  schedule: "17 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 72000
      template:
        metadata:
          labels:
            app.kubernetes.io/name: floorcast
            app.kubernetes.io/component: retrain
        spec:
          restartPolicy: Never
          containers:
            - name: retrain
              image: floorcast-full:0.3.0
              command: [sh, -ec]
              args:
                - |
                  mkdir -p /data/logs
                  exec floorcast retrain /data/logs --auction=first --auction=second \
                    --models=/data/models --config=/etc/floorcast/floorcast.toml
              resources:
                requests: {cpu: "2", memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: settings, mountPath: /etc/floorcast, readOnly: true}
                - {name: scratch, mountPath: /tmp}
          serviceAccountName: floorcast
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: floorcast-data}}
            - {name: settings, configMap: {name: floorcast-settings}}
            - {name: scratch, emptyDir: {}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: floorcast-brake
spec:
  # Late enough that the last hour's reports have come.
  schedule: "20 * * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 10800
      template:
        metadata:
          labels:
            app.kubernetes.io/name: floorcast
            app.kubernetes.io/component: brake
        spec:
          restartPolicy: Never
          containers:
            - name: brake
              image: floorcast-slim:0.3.0
              command: [sh, -ec]
              args:
                - |
                  mkdir -p /data/logs /data/models
                  exec floorcast uplift /data/logs --brake \
                    --models=/data/models --config=/etc/floorcast/floorcast.toml
              resources:
                requests: {cpu: "1", memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: settings, mountPath: /etc/floorcast, readOnly: true}
                - {name: scratch, mountPath: /tmp}
          serviceAccountName: floorcast
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: floorcast-data}}
            - {name: settings, configMap: {name: floorcast-settings}}
            - {name: scratch, emptyDir: {}}
