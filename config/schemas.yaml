# yaml-language-server: $schema=whydrift.schema.json
# Needs `pip install '.[avro,protobuf]'` in whydrift's source folder.
kafka:
  bootstrap_servers: localhost:9092
monitors:
  - topic: orders
    format: avro
    format_options:
      registry:
        url: https://registry.example.com
        username: whydrift
        password: ${REGISTRY_PASSWORD}
  - topic: readings
    format: protobuf
    format_options: {schema_file: reading.proto}
