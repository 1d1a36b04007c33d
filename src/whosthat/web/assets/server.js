// Asking the server. A failure becomes an error whose message can be shown.

export async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("the server does not answer");
  });
  if (response.ok) return response;
  const content = await response.json().catch(() => ({ error: response.statusText }));
  throw new Error(content.error);
}

export const ask = async (address, options) => (await request(address, options)).json();
export const apology = (error) => `That did not work: ${error.message}.`;
