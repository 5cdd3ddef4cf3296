import { emitEach, type OperatorContext } from 'freshet';
import type { PayloadReading } from 'freshet/formats';
import type { OperatorFunction } from 'rxjs';
import type { Message, Reading } from '../reading.js';
import { keepApart } from './arrival.js';
import { bySender, senderFinder } from './sender.js';

/** Emits what `parse` finds in each payload, as the readings of its sender. */
export function readingsOf(
  ctx: OperatorContext,
  sensorField: string | readonly string[],
  parse: (payload: Uint8Array, idFields: readonly string[]) => PayloadReading[][],
): OperatorFunction<Message, Reading> {
  const idFields = [sensorField].flat();
  const senderOf = senderFinder(idFields);
  return emitEach((message, emit) => {
    // All are made before any is emitted, so that a rejected payload yields none.
    const readings: Reading[] = [];
    for (const part of bySender(parse(message.payload, idFields), idFields)) {
      const { sensor, idField } = senderOf(message, part);
      for (const { name, value, time, unit, sum } of part) {
        if (name === idField) continue;
        const reading: Reading =
          unit === undefined ? { sensor, name, value, time } : { sensor, name, value, time, unit };
        if (sum !== undefined) reading.sum = sum;
        if (message.fields) reading.fields = message.fields;
        readings.push(reading);
      }
    }
    if (readings.length === 0) ctx.drop('no readings');
    keepApart(readings, ctx.arrival, ({ sensor, name }) => `${sensor}\0${name}`);
    for (const reading of readings) emit(reading);
  });
}
