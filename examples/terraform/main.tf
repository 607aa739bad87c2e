variable "release" {
  description = "Any change of this value rotates the credential once."
  type        = string
}

resource "terraform_data" "rotation" {
  triggers_replace = var.release

  provisioner "local-exec" {
    # The resource's id is new each time that it is replaced, so going back to an earlier release rotates too.
    command     = "keyturn rotate orders/app --request-id \"$REQUEST_ID\""
    environment = { REQUEST_ID = self.id }
  }
}
