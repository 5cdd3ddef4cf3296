// Node-RED, doing `smooth` as its users would: MQTT in (parsing JSON) → function → MQTT out, at QoS 1.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FreshetError } from '../../../src/platform/errors.js';
import { freePort, ROOT, tempDir } from '../../../test/support/basics.js';
import { startProgram } from '../../../test/support/program.js';
import type { Start } from '../../support/subject.js';

export const NODE_RED_VERSION = '4.1.18';
const HOME = join(ROOT, 'bench/results/node-red', NODE_RED_VERSION);
const ENTRY = join(HOME, 'node_modules/node-red/red.js');

// The flow's state is in a Map, which is quicker than the context store.
const KALMAN = `
const beliefs = context.get('beliefs');
const results = [];
for (const { n: name, v, t } of msg.payload) {
  if (!Number.isFinite(v)) continue;
  const key = msg.topic + '\\0' + name;
  if (!beliefs.has(key)) beliefs.set(key, { estimate: v, variance: 30 });
  const belief = beliefs.get(key);
  const variance = belief.variance + 0.125;
  const gain = variance / (variance + 0.32);
  belief.estimate += gain * (v - belief.estimate);
  belief.variance = (1 - gain) * variance;
  results.push({ payload: { id: msg._msgid, sensor: msg.topic, name, time: 1000 * t, value: belief.estimate } });
}
return [results];`;

/** Node-RED has no setting for this, and leaves Nagle's algorithm on. */
const NO_DELAY = `
const net = require('node:net');
const { createConnection } = net;
net.createConnection = (...given) => createConnection(...given).setNoDelay(true);`;

function flowFor(url: string): object[] {
  const { hostname, port } = new URL(url);
  const initialize = "context.set('beliefs', new Map());";
  const mqtt = { z: 'tab', broker: 'broker', qos: '1' };
  return [
    { id: 'tab', type: 'tab' },
    { id: 'broker', type: 'mqtt-broker', broker: hostname, port, protocolVersion: '4', autoConnect: true },
    { ...mqtt, id: 'in', type: 'mqtt in', topic: 'sensors/#', datatype: 'json', wires: [['kalman']] },
    { z: 'tab', id: 'kalman', type: 'function', func: KALMAN, initialize, outputs: 1, wires: [['out']] },
    { ...mqtt, id: 'out', type: 'mqtt out', topic: 'freshet/smooth/out/smoothed', wires: [] },
  ];
}

export function installNodeRed(): void {
  if (existsSync(join(HOME, 'package-lock.json'))) return;
  console.error(`Installing Node-RED ${NODE_RED_VERSION} in ${HOME}…`);
  mkdirSync(HOME, { recursive: true });
  const flags = ['--prefix', HOME, '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
  const { status } = spawnSync('npm', ['install', ...flags, `node-red@${NODE_RED_VERSION}`], {
    stdio: ['ignore', process.stderr, process.stderr],
  });
  if (status !== 0) throw new FreshetError('Node-RED could not be installed');
}

export function nodeRed({ noDelay }: { noDelay: boolean }): Start {
  return async (url) => {
    const folder = tempDir();
    const settings = {
      uiHost: '127.0.0.1',
      uiPort: await freePort(),
      flowFile: 'flows.json',
      credentialSecret: false,
      telemetry: { enabled: false },
    };
    const file = join(folder, 'settings.js');
    writeFileSync(file, `${noDelay ? NO_DELAY : ''}\nmodule.exports = ${JSON.stringify(settings)};`);
    writeFileSync(join(folder, settings.flowFile), JSON.stringify(flowFor(url)));
    const command = [process.execPath, ENTRY, '--userDir', folder, '--settings', file];
    return { pids: [(await startProgram(command, /Connected to broker/)).pid] };
  };
}
