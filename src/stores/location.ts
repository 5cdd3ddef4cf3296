import { fileURLToPath } from 'node:url';

/** A URL's scheme in lower case, or `undefined` for a path. A single letter is a Windows drive. */
export function schemeOf(location: string): string | undefined {
  return /^([a-z][a-z\d+.-]+):/i.exec(location)?.[1]?.toLowerCase();
}

/** The folder that a path or a `file:` URL names, or `undefined` for any other URL. */
export function folderOf(location: string): string | undefined {
  const scheme = schemeOf(location);
  if (scheme === undefined) return location;
  return scheme === 'file' ? fileURLToPath(location) : undefined;
}

export const isPostgres = (location: string): boolean => /^postgres(ql)?$/.test(schemeOf(location) ?? '');

/** A store's location as it may be shown and recorded. Only a `postgres:` URL can hold a password. */
export function withoutPassword(location: string): string {
  if (!isPostgres(location)) return location;
  return (
    location
      .replace(/([?&])(ssl)?password=[^&]*&?/gi, '$1')
      .replace(/[?&]$/, '')
      // Up to the last `@`, so that even a password with unescaped punctuation stays out.
      .replace(/^([^:]+:\/\/[^:/?]*):.*@/s, '$1@')
  );
}
