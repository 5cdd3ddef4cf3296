import { filterProblem } from './topics.js';

const FIELD = /^:[\p{L}_][\p{L}\p{N}_]*$/u;
export const SHARED = /^\$share\/[^/]+\//;

/** An MQTT filter in which a level such as `:device` is a `+` with a name. */
export class TopicPattern {
  /** As a broker knows it. */
  readonly filter: string;
  /** Its first level is a wildcard, so it takes in topics that its author may not have thought of. */
  readonly isCatchAll: boolean;
  private readonly names: string[];
  private readonly expression: RegExp;

  constructor(text: string) {
    const plain = (level: string): string => (FIELD.test(level) ? '+' : level);
    this.filter = text.split('/').map(plain).join('/');
    const problem = filterProblem(this.filter);
    if (problem) throw new Error(problem);

    const levels = text.replace(SHARED, '').split('/');
    this.names = levels.filter((level) => FIELD.test(level)).map((level) => level.slice(1));
    this.isCatchAll = ['+', '#'].includes(plain(levels[0]!));
    // Wildcards do not match a broker's own topics, which start with $.
    this.expression = new RegExp(
      `^${this.isCatchAll ? '(?!\\$)' : ''}${levels.map(sourceOf).join('')}`.concat(
        levels.at(-1) === '#' ? '' : '$',
      ),
    );
  }

  filterUnder(prefix: string): string {
    const group = SHARED.exec(this.filter)?.[0] ?? '';
    return group + prefix + this.filter.slice(group.length);
  }

  matches(topic: string): boolean {
    return this.expression.test(topic);
  }

  /** The named levels of a topic that matches, or `undefined` if the pattern names none. */
  fieldsOf(topic: string): Record<string, string> | undefined {
    if (this.names.length === 0) return undefined;
    const levels = this.expression.exec(topic)!;
    return Object.fromEntries(this.names.map((name, i) => [name, levels[i + 1]!]));
  }
}

function sourceOf(level: string, index: number): string {
  if (level === '#') return index === 0 ? '' : '(?:/|$)';
  const slash = index === 0 ? '' : '/';
  if (level === '+') return `${slash}[^/]*`;
  return slash + (FIELD.test(level) ? '([^/]*)' : level.replace(/[\\^$.*?()[\]{}|]/g, '\\$&'));
}
