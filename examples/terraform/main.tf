variable "release" {
  description = "Any change of this value rotates the credential once."
  type        = string
}

# Its id is new for each change of the release, also back to an earlier one. A failed apply does not taint this
# resource, so the next apply sends the same request id, and Keyturn does not rotate a second time.
resource "terraform_data" "request" {
  triggers_replace = var.release
}

resource "terraform_data" "rotation" {
  triggers_replace = var.release

  provisioner "local-exec" {
    # With overlap, --end-grace ends the password of two releases ago now, if it is still in its grace period.
    # Without the flag, such a release fails.
    command     = "keyturn rotate orders/app --end-grace --request-id \"$REQUEST_ID\""
    environment = { REQUEST_ID = terraform_data.request.id }
  }
}
