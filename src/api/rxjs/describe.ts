// The names under which durable operators keep their state, and what a state query shows of it.
import { hashText } from '../../platform/hash.js';

/** State names start with the pipe's shape, so no operator reads what another wrote. */
export const statePrefixOf = (operators: readonly string[]): string =>
  `rxjs${hashText(operators.join()).toString(36)}`;

type Named = [name: string, state: unknown];

/** `distinct` keeps each value as its type and its text. */
function seenValue(name: string): unknown {
  const [type, text] = [name.split(' ', 1)[0], name.slice(name.indexOf(' ') + 1)];
  if (type === 'number') return Number(text);
  return type === 'boolean' || type === 'object' ? JSON.parse(text) : text;
}

/** An operator's total, the values that it holds or has seen, or else how many it has counted. */
function describeStage(operator: string, part: (name: string) => unknown): unknown {
  const [value, list, seen] = [part('value'), part('list'), part('map')];
  if (operator === 'scan') return (value as { total: unknown } | undefined)?.total;
  if (operator === 'delay') return (list as { value: unknown }[] | undefined)?.map((held) => held.value);
  if (seen) return [...(seen as Map<string, true>).keys()].map(seenValue);
  return list ?? (Array.isArray(value) ? value[0] : part('count'));
}

/** Divides a key's named state into that of each stateful operator in `pipe`, and the rest. */
export function describeStages(
  state: ReadonlyMap<string, unknown>,
  pipe = '',
): { stages: Named[]; others: Named[] } {
  const shapes = pipe.split(' or ').map((shape) => shape.split(', ').filter(Boolean));
  const isOf = (name: string, shape: string[]): boolean => name.startsWith(`${statePrefixOf(shape)}.`);
  const operators = shapes.find((shape) => [...state.keys()].some((name) => isOf(name, shape))) ?? [];
  const stages = operators.map((operator, i): Named => {
    const repeats = operators.slice(0, i).filter((earlier) => earlier === operator).length;
    const part = (name: string): unknown => state.get(`${statePrefixOf(operators)}.${i}.${name}`);
    return [repeats ? `${operator} ${repeats + 1}` : operator, describeStage(operator, part)];
  });
  return { stages, others: [...state].filter(([name]) => !isOf(name, operators)) };
}
