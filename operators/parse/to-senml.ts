import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { checkLength, FIRST_ABSOLUTE_SECOND, getOwn, LAST_SECOND } from 'freshet/formats';
import { map } from 'rxjs';
import type { Row } from '../reading.js';

export const declaration = declarePart({
  name: 'toSenml',
  summary: 'Writes each row as the JSON text of one RFC 8428 pack. Missing values are left out.',
  options: z.strictObject({
    baseName: z
      .boolean()
      .default(true)
      .describe(
        "Put the sensor and a slash before every name. Turn it off if a value holds the sensor's id.",
      ),
  }),
});

export function toSenml(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ baseName }): OperatorSpec<Row, string> => ({
    implementations: { json: () => map((row) => JSON.stringify(packOf(row, baseName))) },
  }));
}

interface SenmlRecord {
  bn?: string;
  bt?: number;
  n: string;
  u?: string;
  v?: number;
  vs?: string;
  vb?: boolean;
}

function packOf(row: Row, withBaseName: boolean): SenmlRecord[] {
  const bn = withBaseName ? `${withValidStart(escapeName(row.sensor))}/` : undefined;
  const pack: SenmlRecord[] = [];
  for (const [name, value] of Object.entries(row.values)) {
    const n = bn ? escapeName(name) : withValidStart(escapeName(name));
    checkLength((bn ?? '') + n, 'name');
    const u = getOwn(row.units, name);
    if (typeof value === 'string') pack.push({ n, u, vs: value });
    else if (typeof value === 'boolean') pack.push({ n, u, vb: value });
    else if (value !== null && Number.isFinite(value)) pack.push({ n, u, v: value });
  }
  if (pack[0]) pack[0] = { bn, bt: baseTime(row.time), ...pack[0] };
  return pack;
}

/** SenML cannot state a time before 1978, which it would read as an offset. No time means "now". */
function baseTime(ms: number): number | undefined {
  const seconds = ms / 1000;
  return seconds >= FIRST_ABSOLUTE_SECOND && seconds <= LAST_SECOND ? seconds : undefined;
}

/** What SenML forbids in a name, and an underscore that would look like the start of an escape. */
const TO_ESCAPE = /[^A-Za-z0-9:./_-]|_(?=x[0-9A-F]{2})/gu;

/** A space becomes `_x20_`. Names that differ stay different. */
function escapeName(name: string): string {
  return name.replace(
    TO_ESCAPE,
    (char) => `_x${char.codePointAt(0)?.toString(16).toUpperCase().padStart(2, '0')}_`,
  );
}

function withValidStart(name: string): string {
  return /^[A-Za-z0-9]/.test(name) ? name : `id:${name}`;
}
