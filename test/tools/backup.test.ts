import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { gunzipSync, gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import { expect, it } from 'vitest';
import { DiskFolder } from '../../src/log/folder.js';
import { Log } from '../../src/log/log.js';
import { DirectoryBlobStore } from '../../src/stores/blobs/directory.js';
import { MetadataFile } from '../../src/stores/checkpoints/metadata-file.js';
import { CheckpointStore } from '../../src/stores/checkpoints/store.js';
import { backUp } from '../../src/tools/backup/backup.js';
import { LogSnapshot } from '../../src/tools/backup/log-snapshot.js';
import { OpenFiles } from '../../src/tools/backup/open-files.js';
import { restore } from '../../src/tools/backup/restore.js';
import { filesBelow } from '../../src/tools/backup/survey.js';
import { tempDir } from '../support/basics.js';

const KEPT = {
  'keys/seal.key': 'secret',
  'node/assignments/site': 'assignment',
  'profiles/pi/site/profile.json': '{}',
  'site/output.jsonl': '',
  'stores/blobs/lock': 'a blob may have any name',
  [`stores/blobs/${'långt namn/'.repeat(30)}x`]: 'y'.repeat(600_000),
};
const LEFT_OUT = ['site/lock', 'site/run.json', 'site/control.token', 'site/tables/edge/1', 'keys/.draft-1'];
const MANIFEST = { format: 1, time: 0, release: '1', host: '', dataDir: '', warnings: [] };

function dataDirWith(files) {
  const dataDir = tempDir();
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(dataDir, path)), { recursive: true });
    fs.writeFileSync(join(dataDir, path), content, { mode: path.startsWith('keys/') ? 0o600 : 0o644 });
  }
  return dataDir;
}

async function backupOf(dataDir) {
  const file = join(tempDir(), 'backup.tar.gz');
  return { file, ...(await backUp(dataDir, file)) };
}

async function expectRefused(bytes, reason) {
  const [file, parent] = [join(tempDir(), 'backup'), tempDir()];
  fs.writeFileSync(file, bytes);
  for (const target of [parent, join(parent, 'new', 'data')])
    await expect(restore(file, target)).rejects.toThrow(reason);
  expect(fs.readdirSync(parent)).toEqual([]);
}

async function archiveOf(manifest, ...headers) {
  const tar = pack();
  if (manifest) tar.entry({ name: 'freshet-backup.json' }, JSON.stringify(manifest));
  for (const header of headers) tar.entry(header, '');
  tar.finalize();
  return gzipSync(await buffer(tar));
}

it('restores every file with its mode and age, except those of a live process', async () => {
  const dataDir = dataDirWith({ ...KEPT, ...Object.fromEntries(LEFT_OUT.map((path) => [path, 'x'])) });
  fs.utimesSync(join(dataDir, 'stores/blobs/lock'), 1_000, 1_000);
  const { file, warnings } = await backupOf(dataDir);
  expect(fs.readdirSync(dirname(file))).toEqual(['backup.tar.gz']);
  expect(warnings).toEqual([expect.stringContaining('of a remote node')]);

  const copy = tempDir();
  expect(await restore(file, copy)).toMatchObject({ files: Object.keys(KEPT).length, warnings });
  const contents = [...filesBelow(copy, '')].map((path) => [path, fs.readFileSync(join(copy, path), 'utf8')]);
  expect(Object.fromEntries(contents)).toEqual(KEPT);
  expect(fs.statSync(join(copy, 'keys/seal.key')).mode & 0o777).toBe(0o600);
  expect(fs.statSync(join(copy, 'stores/blobs/lock')).mtimeMs).toBe(1_000_000);
  await expect(restore(file, copy)).rejects.toThrow('is not empty');
});

it('refuses a damaged or truncated backup whole', async () => {
  const bytes = fs.readFileSync((await backupOf(dataDirWith({ 'keys/seal.key': 'secret' }))).file);
  for (const share of [0, 0.1, 0.5, 0.9, 0.999]) {
    const at = Math.floor(share * bytes.length);
    await expectRefused(bytes.subarray(0, at), 'damaged');
    await expectRefused(Buffer.from(bytes).fill(~bytes[at], at, at + 1), 'damaged');
  }
  const tar = gunzipSync(bytes);
  await expectRefused(gzipSync(tar.subarray(0, tar.indexOf('sha256\0'))), 'it ends before its checksum');
  tar.write('public', tar.indexOf('secret'));
  await expectRefused(gzipSync(tar), 'its checksum is wrong');
});

it('refuses other archives, newer formats, links and paths that lead outside', async () => {
  await expectRefused('some text', 'is not a Freshet backup');
  await expectRefused(await archiveOf(undefined, { name: 'photo.jpg' }), 'is not a Freshet backup');
  await expectRefused(await archiveOf({ format: 2 }), 'needs a newer Freshet');
  for (const header of [
    { name: 'data/../outside' },
    { name: 'data//outside' },
    { name: 'outside' },
    { name: 'data/link', type: 'symlink', linkname: '..' },
  ])
    await expectRefused(await archiveOf(MANIFEST, header), 'unexpected entry');
});

it('names the remote nodes that it lacks, and refuses checkpoints that it cannot read whole', async () => {
  const dataDir = dataDirWith({ 'keys/seal.key': '' });
  const blobs = new DirectoryBlobStore(join(dataDir, 'site/state'));
  const store = await CheckpointStore.takeOver(blobs, 'owner', () => {});
  const state = { unit: 'a', operator: 'a', version: 1, implementations: [] };
  const commit = (group) =>
    store.commit({
      states: [{ ...state, chunks: [{ group, full: true, bytes: Buffer.of() }] }],
      read: new Map([['in@barn', { logId: 'a', session: 'a', position: 1 }]]),
      written: new Map(),
    });
  for (const group of [0, 1]) await commit(group);
  await new MetadataFile(blobs, 'homes').write(new Map(Object.entries({ a: '', b: 'shed' })));
  const { file, warnings } = await backupOf(dataDir);
  expect(warnings).toEqual([expect.stringContaining('"site" keeps on remote nodes (shed, barn)')]);

  const before = fs.readFileSync(file);
  await blobs.delete((await blobs.list('checkpoints/'))[0]);
  await expect(backUp(dataDir, file)).rejects.toThrow(/checkpoints\/.* was missing/);
  expect([fs.readdirSync(dirname(file)), fs.readFileSync(file)]).toEqual([['backup.tar.gz'], before]);
});

it('keeps the records that a log trims during a snapshot, and notices when some came and went', async () => {
  const dataDir = tempDir();
  const settings = { maxBytes: 8, session: 'session0', warn() {} };
  const log = Log.open(new DiskFolder(join(dataDir, 'log')), settings);
  const files = new OpenFiles(dataDir);
  const segmentsAfter = (appended, trimTo) => {
    const snapshot = new LogSnapshot(files, 'log');
    for (let i = 0; i < appended; i++) log.append([i]);
    log.trim(trimTo);
    const isWhole = snapshot.finish();
    const segments = snapshot.contents.filter(({ path, size }) => path.endsWith('.log') && size > 0);
    return isWhole && segments.map(({ path }) => parseInt(path.slice(4)));
  };
  for (let i = 0; i < 3; i++) log.append([i]);
  expect(segmentsAfter(2, 2)).toEqual([0, 1, 2, 3, 4]);
  expect(segmentsAfter(4, 7)).toBe(false);
  files.close();
  await log.close();
});
