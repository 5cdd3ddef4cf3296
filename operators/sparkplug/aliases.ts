// What the last birth of one edge node or device has defined, and for which span of arrival time that holds.
// Any birth may renumber, so an alias is read only if no message is missing between that birth and the data.
// A replayed dead letter keeps its arrival time, and is read by the same rule.
import { Rejection } from 'freshet';
import { checkLength, quote } from 'freshet/formats';
import type { Metric } from './payload.js';

export interface Definition {
  name: string;
  type?: number;
  unit?: string;
  /** The arrival of the first of the births in a row that gave this name and type. */
  since: number;
}

export interface AliasTable {
  /** By `aliasKey` and by `nameKey`. */
  definitions: Map<string, Definition>;
  bornAt: number;
  /** The arrival of the last birth that changed what an alias or a name means. */
  changedAt: number;
  /** When the definitions stopped holding: at a death, or at a sign that a newer birth was lost. */
  until: number;
  /** The arrival of the first message that may follow a lost birth. From then on, no alias is read. */
  doubtedAt?: number;
}

/** An alias that the birth in force does not explain, which is a sign that a newer birth was lost. */
export class UnexplainedAlias extends Rejection {}

const nameKey = (name: string): string => `=${name}`;
/** The alias of a template's member counts within its instance. */
const aliasKey = (alias: bigint, folder: string): string => `#${alias}/${folder}`;

export function emptyTable(): AliasTable {
  return { definitions: new Map(), bornAt: -Infinity, changedAt: -Infinity, until: -Infinity };
}

export function afterBirth(old: AliasTable, metrics: Metric[], arrival: number): AliasTable {
  const definitions = definitionsIn(metrics, arrival);
  let { changedAt } = old;
  for (const [key, definition] of definitions) {
    const before = old.definitions.get(key);
    if (!before) continue;
    if (before.name === definition.name && before.type === definition.type) definition.since = before.since;
    else changedAt = arrival;
  }
  return { definitions, bornAt: arrival, changedAt, until: Infinity };
}

function definitionsIn(metrics: Metric[], since: number): Map<string, Definition> {
  const definitions = new Map<string, Definition>();
  const ambiguous = new Set<string>();
  function add(list: Metric[], folder: string): void {
    for (const { name: own, alias, type, unit, wire, isDefinition } of list) {
      if (own === undefined || isDefinition) continue;
      const name = checkLength(folder + own, 'name');
      definitions.set(nameKey(name), { name, type, unit, since });
      if (wire?.kind === 'members') add(wire.value, `${name}/`);
      if (alias === undefined) continue;
      const key = aliasKey(alias, folder);
      if ((definitions.get(key)?.name ?? name) !== name) ambiguous.add(key);
      definitions.set(key, { name, type, unit, since });
    }
  }
  add(metrics, '');
  for (const key of ambiguous) definitions.delete(key);
  return definitions;
}

/** Gives a metric's full name, type and unit. Throws unless its name is certain. */
export type Identify = (metric: Metric, folder: string) => Omit<Definition, 'since'>;

/** For the metrics of the message that came at `arrival`. */
export function identifier(table: AliasTable, arrival: number, stableAliases: boolean): Identify {
  const doubt = doubtAbout(table, arrival, stableAliases);
  const holds = ({ since }: Definition): boolean =>
    stableAliases ? !doubt : since <= arrival && arrival < table.until;

  return ({ name, alias, type, unit }, folder) => {
    if (name !== undefined) {
      const found = table.definitions.get(nameKey(folder + name));
      const known = found && holds(found) ? found : undefined;
      return {
        name: checkLength(folder + name, 'name'),
        type: type ?? known?.type,
        unit: unit ?? known?.unit,
      };
    }
    if (alias === undefined) throw new Rejection('a metric has neither a name nor an alias');
    if (doubt) throw new Rejection(`unknown alias ${alias}: ${doubt}`);
    const known = table.definitions.get(aliasKey(alias, folder));
    if (!known) {
      throw new UnexplainedAlias(
        `unknown alias ${alias}: the last birth does not give it to exactly one metric`,
      );
    }
    if (type !== undefined && known.type !== undefined && type !== known.type) {
      throw new UnexplainedAlias(
        `alias ${alias} has data type ${type}, but the birth gave ${quote(known.name)} type ${known.type}`,
      );
    }
    return { name: known.name, type: known.type ?? type, unit: unit ?? known.unit };
  };
}

/** Why the table may not hold the aliases of the message that came at `arrival`. */
function doubtAbout(table: AliasTable, arrival: number, stableAliases: boolean): string | undefined {
  const advice = 'See the options "rebirth" and "stableAliases"';
  if (table.bornAt === -Infinity) return `its birth has not been seen. ${advice}`;
  if (arrival < table.changedAt) return 'a later birth has changed the aliases';
  if (stableAliases) return undefined;
  if (arrival < table.bornAt)
    return 'a later birth does not show what it meant. If this node never renumbers, set "stableAliases" and replay this';
  if (arrival >= table.until) return `its birth has not been seen. ${advice}`;
  if (arrival >= (table.doubtedAt ?? Infinity)) return `lost messages may include a new birth. ${advice}`;
  return undefined;
}
