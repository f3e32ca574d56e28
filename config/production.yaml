# yaml-language-server: $schema=whydrift.schema.json
# TLS and SASL, replicas that share the work, and a page that others can reach.
kafka:
  bootstrap_servers: [kafka-1.example.com:9093, kafka-2.example.com:9093]
  security:
    tls: {ca_file: /etc/whydrift/ca.pem}
    sasl:
      mechanism: SCRAM-SHA-512
      username: whydrift
      password: ${KAFKA_PASSWORD}
state_dir: /var/lib/whydrift
metrics: {listen: "0.0.0.0:9797"}
ui:
  listen: "0.0.0.0:8797"
  token: ${WHYDRIFT_TOKEN}
monitors:
  - topic: payments
    cluster: true
    false_alert_rate: 0.0001
    outputs:
      - type: kafka
        rate_cap: {count: 1000, per: 1m}
      - type: webhook
        url: ${WEBHOOK_URL}
        severity: critical
