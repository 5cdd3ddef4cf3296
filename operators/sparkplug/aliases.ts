// What the births of one edge node or device have defined, and for which span of arrival time each definition holds.
// A replayed dead letter keeps its arrival time, so it is read by the definitions that held then, or not at all.
import { Rejection } from 'freshet';
import { checkLength, quote } from 'freshet/formats';
import type { Metric } from './payload.js';

export interface Definition {
  name: string;
  type?: number;
  unit?: string;
  since: number;
}

export interface AliasTable {
  /** By `aliasKey` and by `nameKey`. */
  definitions: Map<string, Definition>;
  bornAt: number;
  /** When the definitions stopped holding: at a death, or at a sign that a newer birth was lost. */
  until: number;
  /** The end of the first gap that could hide a newer birth. From then on, no alias is read. */
  doubtedAt?: number;
}

/** A metric that the known births do not explain. */
export class UnknownMetric extends Rejection {}

const nameKey = (name: string): string => `=${name}`;
/** The alias of a template's member counts within its instance. */
const aliasKey = (alias: bigint, folder: string): string => `#${alias}/${folder}`;

export const emptyTable = (): AliasTable => ({ definitions: new Map(), bornAt: -Infinity, until: -Infinity });

/**
 * The table after a birth, and whether the birth has changed what an alias or a name means. A definition that is
 * unchanged keeps its span. Any other covers the data from `describesFrom` on, but none that the old table has read.
 */
export function afterBirth(
  old: AliasTable,
  metrics: Metric[],
  arrival: number,
  describesFrom: number,
): { table: AliasTable; hasMoved: boolean } {
  const definitions = definitionsIn(metrics);
  const isUnchanged = (key: string, { name, type }: Definition): boolean | undefined => {
    const before = old.definitions.get(key);
    return before && before.name === name && before.type === type;
  };
  const hasMoved = [...definitions].some(([key, definition]) => isUnchanged(key, definition) === false);
  const since = hasMoved && describesFrom <= old.bornAt ? arrival : Math.max(describesFrom, old.bornAt);
  for (const [key, definition] of definitions) {
    definition.since = isUnchanged(key, definition) ? old.definitions.get(key)!.since : since;
  }
  return { table: { definitions, bornAt: arrival, until: Infinity }, hasMoved };
}

function definitionsIn(metrics: Metric[]): Map<string, Definition> {
  const definitions = new Map<string, Definition>();
  const ambiguous = new Set<string>();
  function add(list: Metric[], folder: string): void {
    for (const { name: own, alias, type, unit, wire, isDefinition } of list) {
      if (own === undefined || isDefinition) continue;
      const name = checkLength(folder + own, 'name');
      definitions.set(nameKey(name), { name, type, unit, since: 0 });
      if (wire?.kind === 'members') add(wire.value, `${name}/`);
      if (alias === undefined) continue;
      const key = aliasKey(alias, folder);
      if ((definitions.get(key)?.name ?? name) !== name) ambiguous.add(key);
      definitions.set(key, { name, type, unit, since: 0 });
    }
  }
  add(metrics, '');
  for (const key of ambiguous) definitions.delete(key);
  return definitions;
}

/** A metric's full name, type and unit. Throws unless its name is certain. */
export function identify(
  table: AliasTable,
  { name, alias, type, unit }: Metric,
  folder: string,
  arrival: number,
): Omit<Definition, 'since'> {
  const find = (key: string): Definition | undefined => {
    const found = table.definitions.get(key);
    return found && found.since <= arrival && arrival < table.until ? found : undefined;
  };
  if (name !== undefined) {
    const known = find(nameKey(folder + name));
    return { name: checkLength(folder + name, 'name'), type: type ?? known?.type, unit: unit ?? known?.unit };
  }
  if (alias === undefined) throw new Rejection('a metric has neither a name nor an alias');
  const known = find(aliasKey(alias, folder));
  if (!known) throw new UnknownMetric(`unknown alias ${alias}: ${whyUnknown(table, arrival)}`);
  if (arrival >= (table.doubtedAt ?? Infinity)) {
    throw new Rejection(
      `unknown alias ${alias}: lost messages may include a new birth. Replay this after the next birth, or see the options "rebirth" and "trustAfterGap"`,
    );
  }
  if (type !== undefined && known.type !== undefined && type !== known.type) {
    throw new UnknownMetric(
      `alias ${alias} has data type ${type}, but the birth gave ${quote(known.name)} type ${known.type}`,
    );
  }
  return { name: known.name, type: known.type ?? type, unit: unit ?? known.unit };
}

function whyUnknown({ bornAt, until }: AliasTable, arrival: number): string {
  if (arrival >= until)
    return 'its birth has not been seen. Ask for it with the option "rebirth", and then replay this';
  if (arrival < bornAt) return 'the later birth does not show what it meant when this message was sent';
  return 'the last birth does not give it to exactly one metric';
}
