import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AwsClient } from 'aws4fetch';
import { freePort, programPath, tempDir } from './basics.js';
import { onCleanup } from './cleanup.js';
import { startServer } from './server.js';

const SERVICES = ['master', 'volume', 'filer', 's3'];

/** Starts SeaweedFS's S3 server. `url` is a blob store whose bucket takes writes, and `env` holds the credentials. */
export async function startSeaweedfs() {
  const dir = tempDir();
  const [accessKey, secretKey] = ['freshet', 's3-test-secret'];
  const identities = [{ name: 'freshet', credentials: [{ accessKey, secretKey }], actions: ['Admin'] }];
  writeFileSync(join(dir, 's3.json'), JSON.stringify({ identities }));

  const flags: Record<string, string | number | boolean> = {
    dir,
    ip: '127.0.0.1',
    'ip.bind': '127.0.0.1',
    'master.telemetry': false,
    'master.volumeSizeLimitMB': 64,
    'volume.max': 100,
    'volume.minFreeSpace': '1MiB',
    'volume.preStopSeconds': 0,
    'filer.localSocket': join(dir, 'filer.sock'),
    s3: true,
    's3.config': 's3.json',
    's3.localSocket': join(dir, 's3.sock'),
    's3.port.iceberg': 0,
  };
  // Left alone, each gRPC port would be 10,000 above the HTTP one, whether or not that is free.
  for (const service of SERVICES) {
    flags[`${service}.port`] = await freePort();
    flags[`${service}.port.grpc`] = await freePort();
  }

  const port = flags['s3.port'];
  const endpoint = `http://127.0.0.1:${port}`;
  const client = new AwsClient({
    accessKeyId: accessKey,
    secretAccessKey: secretKey,
    service: 's3',
    retries: 0,
  });
  async function call(method: string, path: string, body?: BodyInit): Promise<boolean> {
    const response = await client.fetch(`${endpoint}/freshet${path}`, {
      method,
      body,
      signal: AbortSignal.timeout(30_000),
    });
    await response.arrayBuffer();
    return response.ok;
  }

  // SeaweedFS answers long before it has a volume to write to, and its second write is the one that stalls.
  async function takesWrites(): Promise<boolean> {
    await call('PUT', '');
    const probe = () => call('PUT', '/probe', new Uint8Array(4096));
    return (await probe()) && (await probe()) && (await call('GET', '/probe')) && call('DELETE', '/probe');
  }

  onCleanup(() => {
    // No flag moves these sockets into `dir`.
    for (const service of SERVICES)
      rmSync(`/tmp/seaweedfs-${service}-grpc-${flags[`${service}.port.grpc`]}.sock`, { force: true });
  });
  const server = await startServer({
    command: [
      programPath('weed'),
      'server',
      ...Object.entries(flags).map(([name, value]) => `-${name}=${value}`),
    ],
    cwd: dir,
    // SeaweedFS would adopt the caller's AWS settings.
    env: { HOME: dir, TMPDIR: dir },
    isReady: takesWrites,
    stopSignal: 'SIGKILL',
  });

  const env = { AWS_ACCESS_KEY_ID: accessKey, AWS_SECRET_ACCESS_KEY: secretKey, AWS_ENDPOINT_URL: endpoint };
  return Object.assign(server, { url: `s3://freshet?endpoint=${endpoint}`, endpoint, port, env });
}
