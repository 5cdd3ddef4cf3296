// What differs from one site to the next: its probes, its patience, and where results go.
import { isNumeric, toInflux, toPostgres, toWebhook } from 'freshet/operators';
import type { Alert, NumericReading, Reading, Summary, Windowed } from 'freshet/operators';

const { env } = process;

/** The zone that the Tasmota devices' clocks are set to. */
export const timezone = env.PROBE_TIMEZONE ?? 'UTC';
export const holdMs = Number(env.HOLD_MS ?? 10 * 60_000);
export const silentMs = Number(env.SILENT_MS ?? 30 * 60_000);
export const windowMs = Number(env.WINDOW_MS ?? 5 * 60_000);
export const latenessMs = Math.round(windowMs / 10);

/** Devices also report their own chip's temperature, so names must match in full. */
export function isTemperature(reading: Reading): reading is NumericReading {
  return isNumeric(reading) && ['temperature', 'DS18B20.Temperature'].includes(reading.name);
}

/** The probes name no unit. */
export const inCelsius = (reading: NumericReading): NumericReading => ({ ...reading, unit: 'Cel' });

type Average = Windowed<NumericReading, Summary>;

export const webhook = toWebhook<Alert<NumericReading>>({ url: { env: 'WEBHOOK_URL' } });

export const postgres = toPostgres<Average>({
  url: { env: 'POSTGRES_URL' },
  table: 'room_temperature',
  row: ({ key, start, mean, min, max, count }) => ({ time: start, room: key, mean, min, max, count }),
});

export const influx = toInflux<Average>({
  url: { env: 'INFLUX_URL' },
  database: env.INFLUX_DATABASE ?? 'cold_room',
  point: ({ key, start, mean, min, max, count }) => ({
    measurement: 'room_temperature',
    tags: { room: key },
    fields: { mean, min, max, count },
    time: start,
  }),
});
