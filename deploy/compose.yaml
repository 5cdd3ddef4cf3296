# A broker, two nodes and the coordinator of `stats`. docs/deployment.md lists the files that go in ./secrets.
name: freshet

x-freshet: &freshet
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: [broker]
  secrets: [cluster.key, broker.password, ca.crt]
  environment: { FRESHET_BROKER_USERNAME: freshet }

services:
  broker:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    command: mosquitto -c /etc/mosquitto/freshet.conf
    ports: ['8883:8883']
    volumes:
      - ./mosquitto/freshet.conf:/etc/mosquitto/freshet.conf:ro
      - ./mosquitto/freshet.acl:/etc/mosquitto/freshet.acl:ro
      - ./secrets/freshet.passwords:/etc/mosquitto/freshet.passwords:ro
      - ./secrets/broker.crt:/etc/mosquitto/certs/broker.crt:ro
      - ./secrets/broker.key:/etc/mosquitto/certs/broker.key:ro
      - broker:/var/lib/mosquitto
    # A new volume belongs to root, and Mosquitto does not stay root.
    entrypoint: [sh, -c, 'chown mosquitto /var/lib/mosquitto && exec "$$@"', sh]

  edge:
    <<: *freshet
    command: >-
      node --name edge --data-dir /data --key-file /run/secrets/cluster.key
      --broker mqtts://broker:8883 --ca /run/secrets/ca.crt --password-file /run/secrets/broker.password
    volumes: [edge:/data]

  cloud:
    <<: *freshet
    command: >-
      node --name cloud --data-dir /data --key-file /run/secrets/cluster.key
      --broker mqtts://broker:8883 --ca /run/secrets/ca.crt --password-file /run/secrets/broker.password
    volumes: [cloud:/data]

  coordinator:
    <<: *freshet
    command: >-
      run stats --cluster /etc/freshet/cluster.json --data-dir /data --key-file /run/secrets/cluster.key
      --broker mqtts://broker:8883 --ca /run/secrets/ca.crt --password-file /run/secrets/broker.password
      --http 8080 --http-host 0.0.0.0
    environment:
      FRESHET_BROKER_USERNAME: freshet
      FRESHET_HTTP_USERNAME: admin
      FRESHET_HTTP_PASSWORD: ${FRESHET_HTTP_PASSWORD:?choose a password for the dashboard}
    ports: ['127.0.0.1:8080:8080']
    volumes: [coordinator:/data, ./cluster.json:/etc/freshet/cluster.json:ro]

secrets:
  cluster.key: { file: secrets/cluster.key }
  broker.password: { file: secrets/broker.password }
  ca.crt: { file: secrets/ca.crt }

volumes: { broker: {}, edge: {}, cloud: {}, coordinator: {} }
