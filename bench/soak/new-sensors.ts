import { setTimeout as sleep } from 'node:timers/promises';
import mqtt from 'mqtt';

const TICK_MS = 10;
const MEASUREMENTS = ['temperature', 'humidity', 'light', 'dust', 'airquality_raw'];

/** A row in the shape of RIoTBench's CITY data, from a sensor that has never been seen. */
function rowOf(number: number): string {
  const values = MEASUREMENTS.map((n, index) => ({ n, v: (number * (index + 7)) % 100 }));
  return JSON.stringify({ bt: Date.now(), e: [{ n: 'source', sv: `stranger-${number}` }, ...values] });
}

/** Publishes `rate` rows a second until `signal` aborts, and gives their number. */
export async function sendFromNewSensors(url: string, rate: number, signal: AbortSignal): Promise<number> {
  const client = await mqtt.connectAsync(url);
  let sent = 0;
  for (const start = performance.now(); !signal.aborted; await sleep(TICK_MS)) {
    const due = Math.floor((rate * (performance.now() - start)) / 1_000);
    const rows = Array.from({ length: Math.min(rate, due - sent) }, () => rowOf(sent++));
    await Promise.all(rows.map((row) => client.publishAsync('sensors/soak', row, { qos: 1 })));
  }
  await client.endAsync();
  return sent;
}
