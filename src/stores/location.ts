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
