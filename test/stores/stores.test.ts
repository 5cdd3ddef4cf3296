import { execFile } from 'node:child_process';
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { openBlobStore, openTableStore, Rejection } from 'freshet';
import { afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { createFileSync, replaceFileSync } from '../../src/platform/files.js';
import { nameOfPath, pathOfName, pathOfPrefix } from '../../src/stores/blobs/names.js';
import { accessTo, locateBucket } from '../../src/stores/blobs/s3-settings.js';
import { ROOT, tempDir } from '../support/basics.js';
import { recordingServer } from '../support/recording-server.js';
import { blobStoreSuite } from './blob-store-suite.js';
import { tableStoreSuite } from './table-store-suite.js';

const bytes = Buffer.from('content');

/** Runs `body` in another process, with the built storage modules, after the shell command `limit`. */
async function inAnotherProcess(body, limit = ':') {
  const built = (path) => JSON.stringify(pathToFileURL(join(ROOT, 'dist/src/stores', path)));
  const script = `
    import { openBlobStore } from ${built('blobs/open.js')};
    import { openTableStore } from ${built('tables/open.js')};
    ${body}`;
  const args = ['-c', `${limit}; exec "$@"`, 'sh', process.execPath, '--input-type=module', '-e', script];
  return (await promisify(execFile)('sh', args)).stdout;
}

describe('durable files', () => {
  it('are created once, replaced whole, and private when asked', () => {
    const folder = join(tempDir(), 'new/folder');
    const file = join(folder, 'key');
    expect([createFileSync(file, 'a'), createFileSync(file, 'b')]).toEqual([true, false]);
    expect(readFileSync(file, 'utf8')).toBe('a');
    replaceFileSync(file, 'c', { mode: 0o600 });
    expect([readFileSync(file, 'utf8'), statSync(file).mode & 0o777]).toEqual(['c', 0o600]);
    expect(readdirSync(folder)).toEqual(['key']);
  });
});

describe('blob names', () => {
  it('map to safe paths that give the name back and keep its prefixes', () => {
    const piece = fc.constantFrom('.', '/', '%', '_', '-', '\\', '\0', '\x85', 'é', '🌡', 'a'.repeat(83));
    const text = fc.array(piece, { maxLength: 6 }).map((pieces) => pieces.join(''));
    const isSafe = (prefix, rest) => {
      const path = pathOfName(prefix + rest);
      expect(nameOfPath(path)).toBe(prefix + rest);
      expect(path.startsWith(pathOfPrefix(prefix))).toBe(true);
      for (const part of path.split('/')) {
        expect(part).toMatch(/^[^.]/);
        expect(Buffer.byteLength(part)).toBeLessThanOrEqual(255);
      }
    };
    fc.assert(fc.property(text, text, isSafe), { seed: 1, numRuns: 1000 });
  });
});

describe('a blob store in a folder', () => {
  blobStoreSuite(() => openBlobStore(join(tempDir(), 'blobs')));

  it('keeps an ordinary name as the path of its file, and everything inside the folder', async () => {
    const dir = tempDir();
    const store = openBlobStore(pathToFileURL(join(dir, 'blobs')).href);
    await store.put('stats/cold room.zip', bytes);
    await store.put('../outside', bytes);
    expect(readFileSync(join(dir, 'blobs/stats/cold room.zip'))).toEqual(bytes);
    expect(readdirSync(dir)).toEqual(['blobs']);
  });

  it('rejects a name that would be both a blob and a folder', async () => {
    const store = openBlobStore(tempDir());
    await store.put('a/b', bytes);
    for (const name of ['a', 'a/b/c', 'a/b/c/d'])
      await expect(store.put(name, bytes)).rejects.toThrow(Rejection);
  });

  it('keeps the old blob, and no part of the new, when a write runs out of room', async () => {
    const dir = tempDir();
    await openBlobStore(dir).put('blob', bytes);
    const put = `openBlobStore(${JSON.stringify(dir)}).put('blob', new Uint8Array(1e6))`;
    expect(
      await inAnotherProcess(`await ${put}.catch((error) => console.log(error.code))`, 'ulimit -f 8'),
    ).toBe('EFBIG\n');
    expect(readdirSync(dir)).toEqual(['blob']);
    expect(readFileSync(join(dir, 'blob'))).toEqual(bytes);
  });

  it('hides drafts, and removes those that a crash left long ago', async () => {
    const dir = tempDir();
    for (const name of ['.draft-old', '.draft-new']) writeFileSync(join(dir, name), '');
    utimesSync(join(dir, '.draft-old'), 0, 0);
    expect(await openBlobStore(dir).list('')).toEqual([]);
    expect(readdirSync(dir)).toEqual(['.draft-new']);
  });
});

describe('an S3 blob store', () => {
  const s3Error = (status, code) => ({
    status,
    body: `<Error><Code>${code}</Code><Message>Why</Message></Error>`,
  });
  async function storeAnswering(...answers) {
    const { url, requests } = await recordingServer(() => answers.shift());
    return { requests, store: openBlobStore(`s3://bucket/my site?endpoint=${url}&region=eu-west-1`) };
  }

  beforeEach(() => {
    for (const name of ['AWS_CONFIG_FILE', 'AWS_SHARED_CREDENTIALS_FILE'])
      vi.stubEnv(name, join(tempDir(), 'none'));
    vi.stubEnv('AWS_ACCESS_KEY_ID', 'id').stubEnv('AWS_SECRET_ACCESS_KEY', 'secret');
  });
  afterEach(() => vi.unstubAllEnvs());

  it('creates a missing bucket in its region, and repeats a conditional write that met another', async () => {
    const answers = [
      s3Error(404, 'NoSuchBucket'),
      {},
      s3Error(409, 'ConditionalRequestConflict'),
      { status: 412 },
    ];
    const { store, requests } = await storeAnswering(...answers);
    expect(await store.putIfAbsent('a', bytes)).toBe(false);
    expect(String(requests[1].body)).toContain('<LocationConstraint>eu-west-1<');
    expect(requests[3]).toMatchObject({ url: '/bucket/my%20site/a', headers: { 'if-none-match': '*' } });
  });

  it('follows the pages of a listing', async () => {
    const page = (inner) => ({ body: `<ListBucketResult>${inner}</ListBucketResult>` });
    const { store, requests } = await storeAnswering(
      page(
        '<IsTruncated>true</IsTruncated><NextContinuationToken>a+/=</NextContinuationToken><Key>my site/&#x22;</Key>',
      ),
      page('<IsTruncated>false</IsTruncated><Key>my site/a&amp;lt;&#39;</Key>'),
    );
    expect(await store.list('')).toEqual(['"', "a&lt;'"]);
    expect(requests[1].url).toContain('continuation-token=a%2B%2F%3D');
  });

  it('does not take a refusal, or another kind of server, for an empty store', async () => {
    const { store } = await storeAnswering(s3Error(403, 'AccessDenied'), { status: 404 }, { body: '<html>' });
    await expect(store.get('a')).rejects.toThrow('s3://bucket: AccessDenied (HTTP 403): Why');
    await expect(store.get('a')).rejects.toThrow('HTTP 404');
    await expect(store.list('')).rejects.toThrow('not a listing');
  });

  it("reads a profile from AWS's files, and says when there is none", async () => {
    const dir = tempDir();
    const env = {
      AWS_PROFILE: 'site',
      AWS_CONFIG_FILE: join(dir, 'config'),
      AWS_SHARED_CREDENTIALS_FILE: join(dir, 'keys'),
    };
    const location = locateBucket('s3://bucket');
    await expect(accessTo(location, env)).rejects.toThrow('no credentials: set AWS_ACCESS_KEY_ID');
    writeFileSync(env.AWS_CONFIG_FILE, '[profile site]\nregion = eu-north-1\n');
    writeFileSync(
      env.AWS_SHARED_CREDENTIALS_FILE,
      '[site]\r\naws_access_key_id = a\r\naws_secret_access_key=b=\r\n[default]\r\naws_access_key_id = c',
    );
    expect(await accessTo(location, env)).toMatchObject({
      region: 'eu-north-1',
      accessKeyId: 'a',
      secretAccessKey: 'b=',
    });
  });

  it.each([
    ['s3://id:hunter2@bucket', /^an s3: URL takes no credentials/],
    ['s3://127.0.0.1:8333/bucket', /endpoint=URL/],
    ['s3://bucket?endpiont=x', /not endpiont/],
    ['ftp://id:hunter2@127.0.0.1', /not ftp:$/],
  ])('refuses %s', (url, message) => expect(() => openBlobStore(url)).toThrow(message));
});

describe('an embedded table store', () => {
  let dir;
  beforeEach(() => void (dir = tempDir()));
  async function open(name) {
    const table = await openTableStore(dir, name);
    onTestFinished(() => table.close());
    return table;
  }

  tableStoreSuite(open);

  it('names its folder when the file there is no table', async () => {
    const dir = tempDir();
    mkdirSync(join(dir, 'rows'));
    writeFileSync(join(dir, 'rows/data.mdb'), Buffer.alloc(16_384));
    await expect(openTableStore(dir, 'rows')).rejects.toThrow(
      `cannot open the table in ${join(dir, 'rows')}`,
    );
  });

  it.each([
    ['deleted', (file) => rmSync(file)],
    ['emptied', (file) => truncateSync(file, 0)],
    ['cut within its header', (file) => truncateSync(file, 100)],
    ['cut within a page', (file) => truncateSync(file, statSync(file).size - 3)],
    ['cut by a page', (file) => truncateSync(file, statSync(file).size - 4_096)],
    ['cut after its header', (file) => truncateSync(file, 8_192)],
  ])('refuses a file that was %s, and says what to do', async (_, damage) => {
    const table = await openTableStore(dir, 'rows');
    await table.insert([{ id: 'a', logged: 0, row: { sensor: 's', time: 0 } }]);
    await table.close();
    damage(join(dir, 'rows/data.mdb'));
    await expect(openTableStore(dir, 'rows')).rejects.toThrow(/rows is damaged.*move it away/);
  });

  it.each(['"kitchen"', '"value"', '123456'])('gives no row in which %s has changed', async (text) => {
    const table = await openTableStore(dir, 'rows');
    await table.insert([{ id: 'a', logged: 0, row: { sensor: 'kitchen', time: 0, value: 123456 } }]);
    await table.close();
    const file = readFileSync(join(dir, 'rows/data.mdb'));
    file[file.indexOf(text) + 1] ^= 1;
    writeFileSync(join(dir, 'rows/data.mdb'), file);
    await expect((await open('rows')).lookup('kitchen', 0)).rejects.toThrow('a row that has changed');
  });

  it('opens a short file whose missing pages hold nothing', async () => {
    const table = await openTableStore(dir, 'rows');
    await table.insert([{ id: 'a', logged: 0, row: { sensor: 's', time: 0 } }]);
    await table.close();
    const file = readFileSync(join(dir, 'rows/data.mdb'));
    // Each of the two header pages gives the number of the last page.
    for (const at of [144, 4_096 + 144]) file.writeUInt32LE(file.readUInt32LE(at) + 2, at);
    writeFileSync(join(dir, 'rows/data.mdb'), file);
    expect(await (await open('rows')).lookup('s', 0)).toEqual({ sensor: 's', time: 0 });
  });

  it('is opened and closed while the same process writes to it', async () => {
    const script = `
      const open = () => openTableStore(${JSON.stringify(dir)}, 'rows');
      const table = await open();
      let opening = true;
      const writing = (async () => {
        for (let time = 0; opening; time++) await table.insert([{ id: 'a', logged: 0, row: { sensor: 's', time } }]);
      })();
      for (let i = 0; i < 50; i++) await (await open()).close();
      opening = false;
      await writing;
      console.log((await table.lookup('s', 0)).sensor);`;
    expect(await inAnotherProcess(script)).toBe('s\n');
  });

  it('fails a write that finds no room, and takes the next', async () => {
    const script = `
      const table = await openTableStore(${JSON.stringify(dir)}, 'rows');
      const insert = (sensor) => table.insert([{ id: 'a', logged: 0, row: { sensor, time: 0 } }]);
      await insert('x'.repeat(4e6)).catch((error) => console.log(error.message));
      await insert('small');
      console.log((await table.lookup('small', 0)).sensor);`;
    expect(await inAnotherProcess(script, 'ulimit -f 2048')).toMatch(
      /^cannot write the table in .*\nsmall\n$/,
    );
  });

  it('is written by several processes at once', async () => {
    const table = await open('rows');
    const write = (sensor) =>
      inAnotherProcess(`
        const table = await openTableStore(${JSON.stringify(dir)}, 'rows');
        for (let time = 0; time < 20; time++) {
          await table.insert(['${sensor}', 'both'].map((sensor) => ({ id: sensor, logged: 0, row: { sensor, time } })));
        }
        await table.close();`);
    await Promise.all([write('a'), write('b')]);
    expect(await table.range({ from: 0, to: 20, by: 'time', limit: 100 })).toHaveLength(60);
  });
});
