export const PARKED = '(parked)';
export const nounOf = group => group === PARKED ? 'parked message' : 'dead letter';
export const address = (operation, query) => `api/${operation}?${new URLSearchParams(query)}`;

// call throws an Error that has the reply's count, if there was one.
export async function call(method, operation, query, signal) {
  const response = await fetch(address(operation, query), {method, signal});
  const body = await response.json().catch(() => ({error: `the server answered with status ${response.status}`, broken: true}));
  if (!response.ok || body.broken) throw Object.assign(new Error(body.error), {count: body.count});
  return body;
}
