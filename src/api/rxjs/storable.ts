// What an RxJS operator may keep in state: only values that come back the same from a checkpoint.

const MAX_DEPTH = 100;

function unstorable(what: string): Error {
  return new Error(
    `state cannot hold ${what}: use plain objects, arrays, Map, Set, Date and typed arrays, or volatile()`,
  );
}

/** A deep copy, so that state and results never share an object. Throws for what a checkpoint would alter. */
export function copy<T>(value: T, depth = 0): T {
  if (typeof value === 'function' || typeof value === 'symbol') throw unstorable(`a ${typeof value}`);
  if (typeof value !== 'object' || value === null) return value;
  if (depth > MAX_DEPTH) throw unstorable(`a value that is circular or over ${MAX_DEPTH} levels deep`);
  const inner = <V>(part: V): V => copy(part, depth + 1);
  switch (Object.getPrototypeOf(value)) {
    case Object.prototype:
    case null: {
      const fields = { ...value } as Record<string, unknown>;
      for (const name in fields) fields[name] = inner(fields[name]);
      return fields as T;
    }
    case Array.prototype:
      return (value as unknown[]).map(inner) as T;
    case Map.prototype:
      return new Map([...(value as unknown as Map<unknown, unknown>)].map(inner)) as T;
    case Set.prototype:
      return new Set([...(value as unknown as Set<unknown>)].map(inner)) as T;
    case Date.prototype:
      return new Date(value as unknown as Date) as T;
  }
  if (Buffer.isBuffer(value)) return Buffer.from(value) as T;
  if (ArrayBuffer.isView(value) && !(value instanceof DataView))
    return (value as unknown as Uint8Array).slice() as T;
  throw unstorable(`an instance of ${value.constructor.name || 'a class'}`);
}

/** Returns a value that `===` compares by content. Throws for an object, whose identity would not survive a restart. */
export function comparable<T>(value: T, remedy: string): T {
  if (typeof value !== 'object' || value === null) return copy(value);
  throw new Error(`objects would be compared by identity, which state cannot keep: ${remedy}`);
}
