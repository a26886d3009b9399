// Asks the server.

export const NO_ANSWER = "The review server doesn't answer, so this page is out of date. If it was stopped, start it, and open its new link.";

/** The numbers of images and groups hold for one run of the server. Each tab undoes only its own markings. */
export const session = { run: null, tab: Math.random().toString(36) };

/** Without the values that are null or undefined. */
export function query(values) {
  const text = new URLSearchParams(Object.entries(values).filter(([, value]) => value != null)).toString();
  return text && `?${text}`;
}

async function request(path, body, seconds) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ ...session, ...body }) };
  const response = await fetch(`/api/${path}`, { ...post, signal: seconds && AbortSignal.timeout(1000 * seconds) }).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (response.status === 403) throw new Error(await response.text());
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const ask = async (path, body, seconds = body ? undefined : 60) => (await request(path, body, seconds)).json();

/** Saves an export, and returns what it holds, in words. */
export async function download(body) {
  const response = await request("export", body);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: "to-label.zip" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  return response.headers.get("Exported");
}
