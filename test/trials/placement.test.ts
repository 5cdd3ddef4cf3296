import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { tempFile } from '../support/basics.js';
import { FLAWLESS, NumberedClient } from '../support/numbered.js';
import { startRun } from '../support/run.js';

const nodeOf = ({ tasks }, id) => tasks.find((task) => task.id === id).node;
const told = (text) => (status) => status.events.some(({ message }) => message.includes(text));

async function underLoad(args) {
  const run = await startRun('smooth', args);
  const client = await NumberedClient.connect(run.brokerUrl);
  client.start({ rate: 100 });
  await client.more(20);
  return { run, client };
}

test('edits to a placement file move a stateful task, and a wrong edit moves nothing', async () => {
  const file = tempFile('placement.json', { kalman: 'fog' });
  const { run, client } = await underLoad(['--placement', file, '--no-replan']);
  expect(nodeOf(await run.status(), 'kalman#0')).toBe('fog');
  for (const node of ['edge', 'cloud']) {
    writeFileSync(file, JSON.stringify({ 'kalman#0': node }));
    await run.until((status) => status.ready && nodeOf(status, 'kalman#0') === node);
    await client.more(20);
  }
  writeFileSync(file, JSON.stringify({ kalman: 'moon' }));
  expect(nodeOf(await run.until(told('unknown node "moon"')), 'kalman#0')).toBe('cloud');
  expect(await client.finish()).toEqual(FLAWLESS);
});

test('tasks leave a node that is killed, and an edit that would strand a log is ignored', async () => {
  const cluster = {
    nodes: [{ id: 'edge' }, { id: 'near', tags: ['cloud'] }, { id: 'far', tags: ['cloud'] }],
    links: [
      { from: 'edge', to: 'near', delayMs: 10, mbps: 2 },
      { from: 'edge', to: 'far', delayMs: 150, mbps: 2 },
    ],
  };
  const file = tempFile('cluster.json', cluster);
  const { run, client } = await underLoad(['--cluster', file]);
  await run.until((status) => status.ready && nodeOf(status, 'smoothed#0') === 'near');
  await run.signalNode('near', 'SIGKILL');
  await run.until(told('because node near has left'));
  // Its run starts it again.
  await run.until((status) => status.ready && nodeOf(status, 'smoothed#0') === 'near');

  writeFileSync(file, JSON.stringify({ nodes: cluster.nodes.slice(1) }));
  await run.until(told('node edge has the log of "sensors"'));
  await client.more(20);
  expect(await client.finish()).toEqual(FLAWLESS);
});
