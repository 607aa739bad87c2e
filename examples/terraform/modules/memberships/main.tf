# Applies a Keyturn config that has a local store. A destroy takes back the memberships and the access that the config
# added. See docs/terraform.md.

terraform {
  required_version = ">= 1.4"
}

variable "config" {
  description = "Keyturn's config file. A destroy reads this path from the state, so make it relative."
  type        = string
  default     = "keyturn.yaml"
}

variable "apply_when_changed" {
  description = "Any change of this value applies the config again, as a change of the file does."
  type        = any
  default     = null
}

locals {
  # If the file cannot be read as YAML here, Keyturn itself says what is wrong with it.
  store = try(yamldecode(file(var.config)).store, {})
  # Without store.owner, the store knows the config by its path. Only a store inside the checkout sees the same path
  # from every checkout.
  has_lasting_name = can(local.store.owner) || (
    try(local.store.type, "file") == "file" && !startswith(try(local.store.path, ""), "/")
  )
}

# This resource only withdraws. It is never replaced, so a changed config takes no role away for a moment. It runs
# nothing when it is created, so it is never tainted, which would make a destroy skip its provisioner.
resource "terraform_data" "withdrawal" {
  input = { config = var.config }

  provisioner "local-exec" {
    when        = destroy
    command     = "keyturn --config \"$CONFIG\" withdraw"
    environment = { CONFIG = self.input.config }
  }

  lifecycle {
    precondition {
      condition     = local.has_lasting_name
      error_message = "Set store.owner in ${var.config}. Otherwise a destroy from another checkout would not find what this one added."
    }
  }
}

resource "terraform_data" "applied" {
  triggers_replace = [var.config, filesha256(var.config), var.apply_when_changed]
  depends_on       = [terraform_data.withdrawal]

  provisioner "local-exec" {
    command     = "keyturn --config \"$CONFIG\" apply"
    environment = { CONFIG = var.config }
  }
}
