# Rotates a credential once for each change of a value, and can read it afterwards. See docs/terraform.md.

terraform {
  required_version = ">= 1.4"
  required_providers {
    external = { source = "hashicorp/external" }
  }
}

locals {
  where = var.stack == null ? "--config=${var.config}" : "--stack=${var.stack}"
}

# Its id is new for each change, also back to an earlier value. A failed apply does not taint this resource, so the
# next apply sends the same request id, and Keyturn does not rotate a second time.
resource "terraform_data" "request" {
  triggers_replace = [var.credential, var.rotate_when_changed]
}

resource "terraform_data" "rotation" {
  triggers_replace = terraform_data.request.id

  provisioner "local-exec" {
    command = "keyturn \"$WHERE\" rotate $END_GRACE --request-id \"$REQUEST_ID\" -- \"$CREDENTIAL\""
    environment = {
      WHERE      = local.where
      END_GRACE  = var.end_grace ? "--end-grace" : ""
      REQUEST_ID = terraform_data.request.id
      CREDENTIAL = var.credential
    }
  }
}

# Nothing can mark this data source's result as sensitive, so "plan" and "show" print it. It is therefore encrypted.
data "external" "sealed" {
  count      = var.read ? 1 : 0
  program    = ["node", "${path.module}/read-sealed.mjs", var.key_file, local.where, var.credential]
  depends_on = [terraform_data.rotation]
}

output "secret" {
  description = "If read is true, the secret's keys as strings: username, password, host, port, dbname, uri and any others."
  sensitive   = true
  value = one([
    for read in data.external.sealed : jsondecode(base64decode(join("", [
      for part in split(" ", read.result.parts) : rsadecrypt(part, file(read.result.key_file))
    ])))
  ])
}
