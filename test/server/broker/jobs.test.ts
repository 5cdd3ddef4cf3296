import { mkdirSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { lockFolder } from '../../../src/platform/lock.js';
import { brokerIn as folderOf, predecessorsOf } from '../../../src/server/broker/folders.js';
import { readSessionFile, writeSessionFile } from '../../../src/server/broker/session.js';
import { tempDir, until } from '../../support/basics.js';
import { outsideClient } from '../../support/mqtt-client.js';
import {
  brokerIn,
  crashCopy,
  numbers,
  persistent,
  publisherOn,
  retainedOn,
  sourceOf,
  subscribeAndLeave,
  subscribeSource,
  textsFor,
} from './clients.js';

/** Each job's client id is its name. */
async function start(broker, job, source = sourceOf('in/#'), clientId = job) {
  broker.expect(job, [source]);
  await subscribeSource(broker, job, source, clientId);
}

async function twoJobs(more?, second = sourceOf('in/#')) {
  const folder = tempDir();
  const broker = await brokerIn(folder, more);
  await start(broker, 'a');
  await start(broker, 'b', second);
  return { ...broker, folder, publisher: await publisherOn(broker.url) };
}

describe('two jobs that read one topic', () => {
  it('both get everything, while one is stopped, redeploys and starts afresh', async () => {
    const { publisher, ...broker } = await twoJobs();
    broker.suspend('b');
    await publisher.send('in/x', numbers(5));
    const source = sourceOf('in/#');
    broker.expect('b', [source]);
    await publisher.send('in/x', numbers(5, 5));
    await subscribeSource(broker, 'b', source, 'b-afresh');
    await publisher.send('in/x', numbers(5, 10));
    expect(await textsFor(broker.url, 'a', 15)).toEqual(numbers(15));
    expect(await textsFor(broker.url, 'b-afresh', 15)).toEqual(numbers(15));
    expect(broker.lines).toEqual([]);
  });

  it('are queued for after a crash, before either starts', async () => {
    const { publisher, folder } = await twoJobs();
    await publisher.send('in/x', ['0']);
    const { url } = await brokerIn(crashCopy(folder));
    await (await publisherOn(url)).send('in/x', ['1']);
    for (const job of ['a', 'b']) expect(await textsFor(url, job, 2)).toEqual(numbers(2));
  });

  it('do not wait for a new job, which holds up only its own topics, until it fails', async () => {
    const { publisher, ...broker } = await twoJobs();
    broker.expect('new', [sourceOf('#')]);
    await publisher.send('in/x', ['shared']);
    const sent = publisher.send('other', ['its own']);
    await publisher.roundTrip();
    expect(['a', 'new'].map(broker.whyPublishersWait)).toEqual([
      undefined,
      'a source of "new" has not subscribed',
    ]);
    broker.suspend('new');
    await sent;
  });

  const payloads = numbers(60).map((text) => text.padEnd(2 ** 16));
  const limits = { sourceBytes: 2 ** 21 };

  it('wait once the stopped one’s queue is full, and say so, until it is removed', async () => {
    const { publisher, ...broker } = await twoJobs({ limits });
    const running = await outsideClient(broker.url, [], persistent('a'));
    broker.suspend('b');
    expect(broker.queueProblem('b')).toBeUndefined();
    const sent = publisher.send('in/x', payloads);
    await until(() => /in "b": start or remove/.test(broker.whyPublishersWait('a')));
    expect(broker.queueProblem('b')).toMatchObject({
      severity: 'failing',
      message: expect.stringContaining('start or remove'),
    });
    const own = tempDir();
    await broker.release('b', own);
    await Promise.all([sent, running.received(60)]);
    expect(broker.jobs()).toEqual(['a']);
    expect(await textsFor((await brokerIn(own)).url, 'b', 30)).toContain(payloads[0]);
  });

  it('do not wait for a stopped one whose log may drop its oldest records', async () => {
    const log = { maxBytes: 2 ** 21, whenFull: 'dropOldest' };
    const { publisher, ...broker } = await twoJobs({ limits }, sourceOf('in/#', { log }));
    await outsideClient(broker.url, [], persistent('a'));
    broker.suspend('b');
    for (const payload of payloads) await publisher.send('in/x', [payload]);
    const reader = await outsideClient(broker.url, [], persistent('b'));
    await until(() => reader.texts().at(-1) === payloads.at(-1));
    const kept = reader.texts().map(Number);
    expect(kept[0]).toBeGreaterThan(0);
    expect(kept).toEqual(numbers(60).map(Number).slice(kept[0]));
  });

  it('cannot share a client id', async () => {
    const broker = await twoJobs();
    const source = sourceOf('in/#');
    broker.expect('c', [source]);
    await expect(subscribeSource(broker, 'c', source, 'a')).rejects.toThrow();
    expect(broker.lines).toEqual([expect.stringMatching(/"a" and "c" have sources with this client id/)]);
  });
});

describe('a data directory', () => {
  /** The broker of `serve`, or of a run of the job with this name. */
  function open(dataDir, name) {
    const { folder, job } = folderOf({ dataDir, name });
    mkdirSync(folder, { recursive: true });
    if (job) writeFileSync(join(dataDir, job, 'store'), '');
    return brokerIn(folder, {
      only: job && { job, sources: [] },
      predecessors: predecessorsOf({ dataDir, name }),
    });
  }

  async function runOnce(dataDir, job, texts) {
    const run = await open(dataDir, job);
    await start(run, job);
    await subscribeAndLeave(run.url, 'in/#', 'outside');
    const publisher = await publisherOn(run.url);
    await publisher.send('in/x', texts);
    await publisher.send(`state/${job}`, ['on'], { retain: true });
  }

  it('passes from two runs to a server and back, through crashes', async () => {
    const first = tempDir();
    await runOnce(first, 'a', ['a']);
    await runOnce(first, 'b', ['b']);

    const second = crashCopy(first);
    const publisher = await publisherOn((await open(second, '_server')).url);
    await publisher.send('in/x', ['both']);
    await publisher.send('state/a', [''], { retain: true });

    const third = crashCopy(second);
    const [a, b] = [await open(third, 'a'), await open(third, 'b')];
    expect([a.jobs(), b.jobs()]).toEqual([['a'], ['b']]);
    expect(await textsFor(a.url, 'a', 2)).toEqual(['a', 'both']);
    expect(await textsFor(b.url, 'b', 2)).toEqual(['b', 'both']);
    expect(await textsFor(a.url, 'outside', 3)).toEqual(['a', 'b', 'both']);
    expect(await retainedOn(a.url)).toEqual({ 'state/b': 'on' });
  });

  it('opens with sessions that name no owner, and with a move that was cut short', async () => {
    const first = tempDir();
    await runOnce(first, 'a', ['0']);
    const dataDir = crashCopy(first);
    const sessions = join(dataDir, 'a/broker/sessions');
    for (const path of readdirSync(sessions).map((name) => join(sessions, name)))
      writeSessionFile(path, { ...readSessionFile(path), owner: undefined });
    mkdirSync(join(dataDir, '_server/broker'), { recursive: true });
    renameSync(join(dataDir, 'a/broker/retained'), join(dataDir, '_server/broker/retained-moved'));

    const server = await open(dataDir, '_server');
    const source = sourceOf('in/#');
    server.expect('a', [source]);
    await start(server, 'b');
    const sent = (await publisherOn(server.url)).send('in/x', ['1']);
    await until(() => server.whyPublishersWait('a'));
    await subscribeSource(server, 'a', source, 'a');
    await sent;
    expect(await textsFor(server.url, 'a', 2)).toEqual(numbers(2));
    expect(await retainedOn(server.url)).toEqual({ 'state/a': 'on' });
  });

  it('keeps the data of a live run from a server', async () => {
    const dataDir = tempDir();
    await runOnce(dataDir, 'a', ['0']);
    onTestFinished(lockFolder(join(dataDir, 'a'), 'a run'));
    expect((await open(dataDir, '_server')).jobs()).toEqual([]);
  });
});
