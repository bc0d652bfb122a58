/** The service that `stage.py` has set up. */

export const { SERVICE, NARROWER } = process.env;
export const CREDENTIALS = JSON.parse(process.env.CREDENTIALS);

async function call(method, ...values) {
  const response = await fetch(process.env.STAGE + method, { method: "POST", body: JSON.stringify(values) });
  if (!response.ok) throw new Error(`${method} failed: ${values}`);
  return response.json();
}

export const sql = (statement) => call("sql", statement);
export const backUp = () => call("back_up");
export const restore = () => call("restore");
