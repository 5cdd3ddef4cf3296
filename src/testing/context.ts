export { standInContext as testContext } from '../api/stand-in-context.js';
