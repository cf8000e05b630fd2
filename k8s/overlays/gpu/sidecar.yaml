apiVersion: apps/v1
kind: Deployment
metadata:
  name: floorcast
spec:
  template:
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      initContainers:
        - name: tf-serving
          image: tensorflow/serving:2.21.0-gpu
          # This makes it a sidecar: it starts first, and is stopped once the gateway has exited.
          restartPolicy: Always
          # TF Serving does not listen until every model in its first config has a version. So it
          # starts with none, and reads the real config once it is listening.
          command: [sh, -ec]
          args:
            - |
              mkdir -p /data/models/first_price /data/models/second_price
              cd /run/tf-serving
              rm -f socket
              echo "model_config_list {}" > models.config
              tensorflow_model_server --port=0 --grpc_socket_path=/run/tf-serving/socket \
                --model_config_file=models.config --model_config_file_poll_wait_seconds=5 \
                --enable_batching --batching_parameters_file=/etc/tf-serving/batching.config \
                --enable_model_warmup &
              trap 'kill $!; exit' TERM
              until [ -S socket ]; do kill -0 $!; sleep 1; done
              sed 's:"/models/:"/data/models/:' /etc/tf-serving/models.config > next.config
              mv next.config models.config
              wait $!
          env:
            # Shortened products would give other curves than the embedded engine's.
            - {name: NVIDIA_TF32_OVERRIDE, value: "0"}
            - {name: HOME, value: /tmp}
          startupProbe:
            exec: {command: [test, -S, /run/tf-serving/socket]}
            periodSeconds: 2
            failureThreshold: 90
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: socket, mountPath: /run/tf-serving}
            - {name: tf-serving, mountPath: /etc/tf-serving, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: gateway
          image: floorcast-full:0.3.0
          args:
            - --models=/data/models
            - --workers=4
            - --tf-serving=unix:/run/tf-serving/socket
            - --config=/etc/floorcast/floorcast.toml
          # Several workers share the GPU, and each imports TensorFlow.
          resources:
            requests: {cpu: "4", memory: 4Gi}
          volumeMounts:
            - {name: socket, mountPath: /run/tf-serving}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tf-serving, configMap: {name: floorcast-tf-serving}}
