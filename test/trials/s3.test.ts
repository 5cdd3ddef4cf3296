import { openBlobStore, Rejection } from 'freshet';
import { blobUpload } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { blobStoreSuite } from '../stores/blob-store-suite.js';
import { lacks, until } from '../support/basics.js';
import { openScope } from '../support/cleanup.js';
import { failureOf } from '../support/in-process/open-sink.js';
import { startSeaweedfs } from '../support/seaweedfs.js';
import { COUNTS, FLAWLESS, startSite } from '../support/standby.js';

describe.skipIf(lacks('weed'))('a blob store on SeaweedFS', () => {
  const bytes = Buffer.from('content');
  let server;
  let stores = 0;
  const freshUrl = () => `s3://freshet/store ${++stores}?endpoint=${server.endpoint}`;

  beforeAll(() =>
    openScope(async () => {
      server = await startSeaweedfs();
      for (const [name, value] of Object.entries(server.env)) vi.stubEnv(name, value);
    }),
  );

  blobStoreSuite(() => openBlobStore(freshUrl()));

  it('lists more than a page', async () => {
    const store = openBlobStore(freshUrl());
    const names = Array.from({ length: 1_040 }, (_, i) => `part ${i % 3}/${i}`);
    for (let i = 0; i < names.length; i += 8) {
      await Promise.all(names.slice(i, i + 8).map((name) => store.put(name, bytes)));
    }
    expect(await store.list('part')).toEqual(names.toSorted());
  });

  it('rejects the name of a folder', async () => {
    const store = openBlobStore(freshUrl());
    await store.put('a/b', bytes);
    await expect(store.put('a', bytes)).rejects.toThrow(Rejection);
  });

  it('creates a missing bucket when it first writes', async () => {
    const store = openBlobStore('s3://new-bucket');
    expect([await store.list(''), await store.get('a')]).toEqual([[], undefined]);
    expect(await store.putIfAbsent('a', bytes)).toBe(true);
    expect(await store.list('')).toEqual(['a']);
  });

  it('names a wrong key without showing it', async () => {
    vi.stubEnv('AWS_SECRET_ACCESS_KEY', 'hunter2');
    onTestFinished(() => void vi.stubEnv('AWS_SECRET_ACCESS_KEY', server.env.AWS_SECRET_ACCESS_KEY));
    const { message } = await failureOf(openBlobStore(freshUrl()).get('a'));
    expect(message).toContain('SignatureDoesNotMatch');
    expect(message).not.toContain('hunter2');
  });

  it.skipIf(lacks('mosquitto'))(
    'elects one of two servers that start together, and the other takes over',
    async () => {
      const site = await startSite(freshUrl());
      const servers = [site.serve(), site.serve()];
      const standby = await until(() => servers.find(({ output }) => output.includes('the leader is')));
      const leader = servers.find((each) => each !== standby);
      await leader.isOpen();
      expect(await leader.verb('deploy', COUNTS)).toMatchObject({ code: 0 });
      site.startReadings();
      await site.flows();
      await leader.kill();
      await site.flows();
      expect(await site.audit(standby)).toEqual(FLAWLESS);
    },
  );

  it('loses no upload to an outage', async () => {
    const url = freshUrl();
    const h = await testOperator(blobUpload({ url, folder: 'f' }));
    onTestFinished(() => h.close());
    await h.push({ name: 'before', bytes });
    await server.stop();
    const pushed = h.push({ name: 'during', bytes });
    await until(() => h.warnings.some((warning) => warning.includes('ECONNREFUSED')));
    await server.start();
    await pushed;
    expect(h.output).toEqual(['before', 'during']);
    for (const name of h.output) expect(await openBlobStore(url).get(`f/${name}`)).toEqual(bytes);
  });
});
