# The nightly job in one pod, with its input, scratch data and result on S3. It needs the image of the
# Dockerfile beside this file, and:
#   kubectl create configmap dpc-dask --from-file=workflows/nightly/config.yaml
#   kubectl create secret generic dpc-dask-s3 --from-env-file=FILE   # AWS_ACCESS_KEY_ID and so on
apiVersion: batch/v1
kind: CronJob
metadata:
  name: dpc-dask
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 4 # a new pod goes on from the finished blocks
      activeDeadlineSeconds: 43200
      podFailurePolicy:
        rules:
          - action: FailJob # a bad config or input
            onExitCodes: {containerName: dpc-dask, operator: In, values: [2]}
          - action: Ignore # an eviction is no failure
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers:
            - name: dpc-dask
              image: registry.example.com/dpc-dask:0.1.0
              args: [run, /config/config.yaml]
              env:
                - {name: DATA_DIR, value: "s3://my-bucket/data"}
                - {name: RESULTS_DIR, value: "s3://my-bucket/results"}
                - {name: NUMBA_CACHE_DIR, value: /tmp/numba}
              envFrom:
                - secretRef: {name: dpc-dask-s3}
              resources: # the run reads its workers and its memory from these limits
                limits: {cpu: "8", memory: 16Gi}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
              volumeMounts:
                - {name: config, mountPath: /config}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: config, configMap: {name: dpc-dask}}
            - {name: tmp, emptyDir: {}}
