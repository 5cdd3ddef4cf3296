// `node callback.js JOB URL`: a bare MQTT.js callback, which keeps nothing on disk.
import type { Socket } from 'node:net';
import mqtt from 'mqtt';
import { kalmanFilter, perKey } from '../../support/load/formulas.js';

const [job, url] = process.argv.slice(2) as ['smooth' | 'nothing', string];
const client = await mqtt.connectAsync(url);
(client.stream as Socket).setNoDelay(true);

const filterOf = perKey(kalmanFilter);
let count = 0;

function smooth(sensor: string, payload: Buffer): void {
  for (const { n: name, v, t } of JSON.parse(payload.toString()) as { n: string; v: number; t: number }[]) {
    const value = filterOf(`${sensor}\0${name}`)(v);
    const result = { id: `bare-${count++}`, sensor, name, time: 1_000 * t, value };
    client.publish('freshet/smooth/out/smoothed', JSON.stringify(result), { qos: 1 });
  }
}

let newest: Buffer | undefined;

/** Only tells the load, now and then, how far it has read. */
function nothing(_sensor: string, payload: Buffer): void {
  if (!newest) {
    setTimeout(() => {
      client.publish('freshet/nothing/out/read', newest!);
      newest = undefined;
    }, 5);
  }
  newest = payload;
}

client.on('message', { smooth, nothing }[job]);
await client.subscribeAsync('sensors/#', { qos: 1 });
console.log('subscribed');
