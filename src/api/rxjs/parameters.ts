// A function's `length` leaves out a rest parameter and those with defaults, so its source is read for them.

/** Comments and strings, which may hold anything, and the punctuation of a parameter list. */
const TOKEN = /\/\*[^]*?\*\/|\/\/.*|(["'`])(?:\\.|(?!\1)[^\\])*\1|=>|\.\.\.|,(?!\s*\))|[()[\]{}]/g;

function takesSeveral(source: string): boolean {
  let depth = 0;
  for (const [token] of source.matchAll(TOKEN)) {
    if ('([{'.includes(token)) depth++;
    else if (')]}'.includes(token) ? --depth === 0 : token === '=>' && depth === 0) return false;
    else if (depth === 1 && (token === ',' || token === '...')) return true;
  }
  return false;
}

/** The second parameter of a built-in, such as `JSON.parse`, is no index. */
export function declaresIndex(callback: unknown): boolean {
  if (typeof callback !== 'function') return false;
  const source = Function.prototype.toString.call(callback);
  if (source.endsWith('{ [native code] }')) return callback.length >= 2 && callback.name.startsWith('bound ');
  return callback.length >= 2 || takesSeveral(source);
}
